"""The engines as Triton's Python backend calls them. It can only be imported inside Triton."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as backend

from rdvi.models import wire
from rdvi.models.bundle import Bundle, loaded_first, open_bundles
from rdvi.models.engines import Hardware
from rdvi.models.repository import BUNDLES
from rdvi.prompt import Question

_WARM_UP_ROWS = 64


class HostedModel:
    """Joins the requests that Triton has batched, and gives each its own rows of the answer."""

    def load(self, bundle: Bundle, hardware: Hardware) -> Any:
        raise NotImplementedError

    def answer(self, engine: Any, inputs: wire.Tensors) -> wire.Tensors:
        raise NotImplementedError

    def initialize(self, instance: Mapping[str, str]) -> None:
        if np.lib.NumpyVersion(np.__version__) >= "2.0.0":
            raise RuntimeError("With numpy 2, Triton's Python backend returns empty tensors.")
        on_gpu = instance["model_instance_kind"] == "GPU"
        hardware = Hardware(
            f"cuda:{instance['model_instance_device_id']}" if on_gpu else None,
            int(os.environ.get("RDVI_MEMORY_MB") or Hardware.memory_mb),
        )
        exported = Path(instance["model_repository"], instance["model_version"], BUNDLES)
        folders = [*[exported] * exported.exists(), *map(Path, _listed("RDVI_MODEL"))]
        self._bundles = open_bundles(folders, _listed("RDVI_LANG"))
        self._engine = cache(lambda language: self._warm(self._bundles[language], hardware))
        for language in loaded_first(self._bundles, _listed("RDVI_LANG")):
            self._engine(language)

    def _warm(self, bundle: Bundle, hardware: Hardware) -> Any:
        """A GPU loads its kernels at their first use, which takes seconds."""
        engine = self.load(bundle, hardware)
        self.answer(engine, wire.from_questions([Question("ok", "ok", ("ok",))] * _WARM_UP_ROWS))
        return engine

    def execute(self, requests: Sequence[Any]) -> list[Any]:
        inputs = [
            {each.name(): each.as_numpy() for each in request.inputs()} for request in requests
        ]
        by_language = defaultdict(list)
        for index, tensors in enumerate(inputs):
            by_language[frozenset(tensors["lang"][:, 0])].append(index)
        responses: dict[int, Any] = {}
        for languages, indices in by_language.items():
            group = [inputs[index] for index in indices]
            answers = self._serve(b"+".join(languages).decode(errors="replace"), group)
            responses.update(zip(indices, answers, strict=True))
        return [responses[index] for index in range(len(requests))]

    def _serve(self, language: str, group: Sequence[wire.Tensors]) -> list[Any]:
        if language not in self._bundles:
            problem = f"a request has one language, and this server has {', '.join(self._bundles)}"
            return [_failure(problem, backend.TritonError.NOT_FOUND) for _ in group]
        try:
            engine = self._engine(language)
        except Exception as error:  # It is no fault of these comments, so the workers wait.
            return [_failure(str(error), backend.TritonError.UNAVAILABLE) for _ in group]
        return self._respond(engine, group)

    def _respond(self, engine: Any, group: Sequence[wire.Tensors]) -> list[Any]:
        try:
            joined = {name: np.concatenate([each[name] for each in group]) for name in group[0]}
            outputs = self.answer(engine, joined)
        except Exception as error:
            if len(group) > 1:  # One client's request must not fail another's.
                return [response for each in group for response in self._respond(engine, [each])]
            # The message may quote a comment, and would be logged.
            return [_failure(type(error).__name__, backend.TritonError.INVALID_ARG)]
        bounds = pairwise([0, *accumulate(len(each["lang"]) for each in group)])
        return [
            backend.InferenceResponse(
                [backend.Tensor(name, tensor[start:end]) for name, tensor in outputs.items()]
            )
            for start, end in bounds
        ]


def _listed(variable: str) -> list[str]:
    return list(filter(None, os.environ.get(variable, "").split(",")))


def _failure(problem: str, code: Any) -> Any:
    return backend.InferenceResponse(error=backend.TritonError(problem, code))
