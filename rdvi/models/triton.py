"""The engines on a Triton server, over asynchronous gRPC."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import grpc
import numpy as np
from tritonclient.grpc import InferInput
from tritonclient.grpc.aio import InferenceServerClient
from tritonclient.utils import InferenceServerException

from rdvi.errors import SetupError, UnavailableError
from rdvi.models import wire
from rdvi.models.answers import Vectors, Verdict
from rdvi.prompt import Question

# Half of the configs' `max_batch_size`, so that Triton can join the requests of two workers.
_ROWS_PER_CALL = 128
# However large a batch is, it takes no more than this of the server's queue.
_CALLS_AT_ONCE = 4
# Without a timeout, a call to a frozen server never ends.
_CALL_SECONDS = 20
_TRIES_FOR_A_RANKER = 8
_CHANNEL = [
    # One connection for each address behind a name, as a headless Service gives.
    ("grpc.lb_policy_name", "round_robin"),
    # gRPC's own back-off grows to two minutes.
    ("grpc.initial_reconnect_backoff_ms", 250),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.dns_min_time_between_resolutions_ms", 2000),
    ("grpc.max_receive_message_length", 64 * 2**20),
    # Comments go straight to the server, whatever proxy is set for the web.
    ("grpc.enable_http_proxy", 0),
]


@dataclass(frozen=True)
class TritonTls:
    """The server is always verified: against `ca`, or else against gRPC's public roots."""

    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None

    def credentials(self) -> grpc.ChannelCredentials:
        try:
            parts = [path and path.read_bytes() for path in (self.ca, self.key, self.certificate)]
        except OSError as error:
            raise SetupError(f"Cannot read a TLS file for Triton: {error}") from error
        if (self.key is None) != (self.certificate is None):
            raise SetupError("A client certificate for Triton and its key go together.")
        return grpc.ssl_channel_credentials(*parts)


class InferenceError(Exception):
    """The model raised an exception on the texts of this request."""


class TritonModels:
    def __init__(self, address: str, tls: TritonTls | None = None) -> None:
        # gRPC's own form, dns://SERVER/HOST:PORT, also names the DNS server to ask.
        if "://" in address.removeprefix("dns://") or not address.rpartition(":")[2].isdecimal():
            raise SetupError(f"Triton's address is HOST:PORT, as in localhost:8001, not {address}.")
        self._address = address
        credentials = tls.credentials() if tls else None
        self._client = InferenceServerClient(address, creds=credentials, channel_args=_CHANNEL)

    async def encode(self, language: str, texts: Sequence[str], ranker: str = "") -> Vectors:
        async def from_one_ranker(inputs: wire.Tensors) -> wire.Tensors:
            """During a rollout replicas differ. The first to answer sets the version."""
            nonlocal ranker
            for _ in range(_TRIES_FOR_A_RANKER):
                reply = await self._call("ranker", inputs)
                version = reply["ranker"][0, 0].decode()
                if version == (ranker := ranker or version):
                    return reply
            raise UnavailableError("Triton's ranker was replaced in the middle of a batch")

        reply = await _in_parts(from_one_ranker, language, {"text": wire.strings(texts)})
        return Vectors(reply["vector"], ranker)

    async def detect(self, language: str, questions: Sequence[Question]) -> list[Verdict]:
        inputs = wire.from_questions(questions)
        return wire.to_verdicts(await _in_parts(partial(self._call, "detector"), language, inputs))

    async def aclose(self) -> None:
        await self._client.close()

    async def _call(self, model: str, inputs: wire.Tensors) -> wire.Tensors:
        tensors = [
            InferInput(name, tensor.shape, "BYTES").set_data_from_numpy(tensor)
            for name, tensor in inputs.items()
        ]
        try:
            result = await self._client.infer(model, tensors, client_timeout=_CALL_SECONDS)
        except InferenceServerException as error:
            # Only our own model says that texts are to blame. Any other error is the server's.
            if error.status() == str(grpc.StatusCode.INVALID_ARGUMENT):
                raise InferenceError(error.message()) from None
            raise UnavailableError(f"Triton at {self._address}: {error}") from None
        return {out.name: result.as_numpy(out.name) for out in result.get_response().outputs}


async def _in_parts(
    call: Callable[[wire.Tensors], Awaitable[wire.Tensors]], language: str, inputs: wire.Tensors
) -> wire.Tensors:
    count = len(inputs["text"])
    inputs = {**inputs, "lang": wire.strings([language] * count)}
    # For this batch alone, or another's call to the ranker would wait for the detector.
    slots = asyncio.Semaphore(_CALLS_AT_ONCE)

    async def part(start: int) -> wire.Tensors:
        async with slots:
            return await call({n: t[start : start + _ROWS_PER_CALL] for n, t in inputs.items()})

    calls = [asyncio.create_task(part(start)) for start in range(0, count, _ROWS_PER_CALL)]
    try:
        replies = await asyncio.gather(*calls)
    finally:
        for each in calls:
            each.cancel()
    return {name: np.concatenate([reply[name] for reply in replies]) for name in replies[0]}
