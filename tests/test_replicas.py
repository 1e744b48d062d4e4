"""Several Tritons behind one name, and a change of model under load."""

import asyncio
import json
import shutil
import threading
from contextlib import ExitStack, aclosing, contextmanager
from itertools import count

import pytest
from dnslib import QTYPE, RR, A
from dnslib.server import DNSLogger, DNSServer

from rdvi.models.bundle import Bundle
from rdvi.models.repository import export
from rdvi.models.triton import TritonModels
from rdvi.prompt import Question
from scripts.processes import LOOPBACK, free_port
from scripts.triton import Triton
from tests.conftest import needing_packages
from tests.stream import comments, eventually

_SMALL = {"RDVI_MEMORY_MB": "16"}


class HeadlessService:
    def __init__(self):
        self.addresses = []

    def resolve(self, request, _):
        reply = request.reply()
        for address in self.addresses * (request.q.qtype == QTYPE.A):
            reply.add_answer(RR(request.q.qname, rdata=A(address)))
        return reply


@pytest.fixture
def other(bundles, tmp_path):
    """A bundle that flags everything, and whose ranker counts as another version."""
    bundle = bundles["zh"]
    changed = Bundle(shutil.copytree(bundle.folder, tmp_path / "other"), bundle.manifest).changed(
        ranker=bundle.manifest.ranker.model_copy(update={"max_tokens": 50}),
        detector=bundle.detector.model_copy(update={"threshold": 0.0}),
    )
    return changed.save()


async def test_calls_spread_to_a_new_replica_and_rankers_are_never_mixed(bundles, other, tmp_path):
    service, dns_port, port = HeadlessService(), free_port(), free_port()
    dns = DNSServer(service, LOOPBACK, dns_port, logger=DNSLogger(logf=lambda _: None))
    dns.start_thread()

    async def answering(client):
        verdicts = [await client.detect("zh", [Question("好")]) for _ in range(20)]
        return [verdict.model for (verdict,) in verdicts]

    with needing_packages(), ExitStack() as stack:
        stack.callback(dns.server.server_close)
        stack.callback(dns.stop)
        flags = ("--grpc-max-connection-age=3000", "--grpc-max-connection-age-grace=20000")
        for host, bundle in (("127.0.0.2", bundles["zh"]), ("127.0.0.3", other)):
            (folder := tmp_path / host).mkdir()
            env = _SMALL | {"RDVI_MODEL": str(bundle.folder)}
            stack.enter_context(Triton(folder, *flags, env=env, grpc_at=(host, port)))
        service.addresses = ["127.0.0.2"]
        target = f"dns://{LOOPBACK}:{dns_port}/triton.test:{port}"
        async with aclosing(TritonModels(target)) as client:
            assert set(await answering(client)) == {bundles["zh"].name}
            service.addresses.append("127.0.0.3")
            async with asyncio.timeout(60):
                while not 8 <= (await answering(client)).count(other.name) <= 12:
                    pass
            for bundle in (other, bundles["zh"]):
                wanted = bundle.version("ranker")
                vectors = await client.encode("zh", ["很长" * 40] * 200, wanted)
                assert vectors.ranker == wanted
                assert abs(vectors.rows - vectors.rows[0]).max() < 1e-3


@contextmanager
def under_load(stream):
    sent, stop = [], threading.Event()

    def send():
        for first in count(step=2):
            stream.send(stream.comments, batch := comments(2, first, context=f"美国关税{first}"))
            sent.extend(batch)
            if stop.wait(0.2):
                return

    (thread := threading.Thread(target=send)).start()
    try:
        yield sent
    finally:
        stop.set()
        thread.join()


def test_a_model_is_rolled_out_and_back_under_load_with_no_loss(stream, bundles, other, tmp_path):
    def latest_model():
        return [json.loads(each.value())["model"] for each in stream.messages(stream.labels)][-1:]

    export([shipped := bundles["zh"]], repository := tmp_path / "repository")
    stream.create_inputs()
    polling = ("--model-control-mode=poll", "--repository-poll-secs=1")
    with Triton(tmp_path, *polling, env=_SMALL, repository=repository) as triton:
        stream.worker("--triton", triton.address)
        with under_load(stream) as sent:
            eventually(lambda: latest_model() == [shipped.name])
            version = export([other], repository)
            eventually(lambda: latest_model() == [other.name], 90)
            for role in ("ranker", "detector"):
                (repository / role / str(version)).rename(tmp_path / role)
            eventually(lambda: latest_model() == [shipped.name], 90)
        labels = stream.labelled(len(sent))
    assert len(labels) == len(sent)
    thresholds = {each.name: each.detector.threshold for each in (shipped, other)}
    assert all(label["threshold"] == thresholds[label["model"]] for label in labels.values())
    assert not stream.messages(stream.dead)
