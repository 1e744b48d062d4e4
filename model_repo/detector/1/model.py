"""The prompt model: a probability of irony for each text, context and knowledge."""

from rdvi.models import wire
from rdvi.models.bundle import Bundle
from rdvi.models.engines import DetectorEngine, Hardware
from rdvi.models.hosted import HostedModel


class TritonPythonModel(HostedModel):
    def load(self, bundle: Bundle, hardware: Hardware) -> DetectorEngine:
        return DetectorEngine(bundle, hardware)

    def answer(self, engine: DetectorEngine, inputs: wire.Tensors) -> wire.Tensors:
        return wire.from_verdicts(engine.detect(wire.to_questions(inputs)))
