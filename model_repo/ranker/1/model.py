"""SimCSE's encoder: a unit vector for each text."""

from rdvi.models import wire
from rdvi.models.bundle import Bundle
from rdvi.models.engines import Hardware, RankerEngine
from rdvi.models.hosted import HostedModel


class TritonPythonModel(HostedModel):
    def load(self, bundle: Bundle, hardware: Hardware) -> RankerEngine:
        return RankerEngine(bundle, hardware)

    def answer(self, engine: RankerEngine, inputs: wire.Tensors) -> wire.Tensors:
        return wire.from_vectors(engine.encode(wire.texts(inputs["text"])))
