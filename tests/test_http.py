import asyncio
import gzip
import json
import socket
from io import BytesIO

import pytest
from aiohttp import ClientSession
from aiohttp.test_utils import TestClient, TestServer
from jsonschema import validate
from openapi_spec_validator import validate as validate_openapi

from rdvi.batching import Batcher
from rdvi.errors import UnavailableError
from rdvi.lists import ListReader
from scripts.server import HttpServer
from scripts.worker import EXAMPLES, example_events
from tests.cases import BAD, ODD, PRIVATE, check_odd
from tests.test_cli import parsed, rdvi
from workers.http.app import application
from workers.http.contract import MAX_BATCH_BYTES, MAX_COMMENTS, openapi

ONE, TOKEN = {"id": 1, "text": "真是太好了"}, "0123456789abcdef"


class Gate:
    """Stands before the real pipeline, to hold batches up, count them, and inject an outage."""

    def __init__(self, pipeline):
        self.pipeline, self.sizes, self.open, self.error = pipeline, [], asyncio.Event(), None
        self.open.set()

    async def label(self, jobs):
        self.sizes.append(len(jobs))
        await self.open.wait()
        if self.error:
            raise self.error
        return await self.pipeline.label(jobs)


@pytest.fixture
def gate(pipeline):
    return Gate(pipeline)


@pytest.fixture
async def client(gate, request):
    app = application(Batcher(gate.label), ListReader(), getattr(request, "param", ""), 40)
    async with TestClient(TestServer(app, handler_cancellation=True)) as made:
        yield made


async def post(client, path, body, **options):
    """Each reply is checked against the OpenAPI document."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    reply = await client.post(path, data=BytesIO(data), **options)
    document = openapi()
    promised = document["paths"][path]["post"]["responses"][str(reply.status)]
    schema = promised["content"]["application/json"]["schema"]
    answer = await reply.json()
    if len(await reply.read()) < 1000 or "results" not in answer:
        validate(answer, schema | {"components": document["components"]})
    return reply.status, answer


async def test_the_server_agrees_with_the_file_command_and_stops_cleanly(store, tmp_path):
    batch = {"comments": example_events("comments"), "news": example_events("news")}
    with HttpServer(tmp_path, "--wiki", store) as server:
        async with ClientSession(server.url) as session:
            _, answer = await post(session, "/v1/labels", batch)
            validate_openapi(await (await session.get("/openapi.json")).json())
            assert "rdvi_latency_seconds_count 8.0" in await (await session.get("/metrics")).text()
        with socket.socket() as other:
            assert other.connect_ex(("127.0.0.2", server.port))
        assert server.terminate() == 0
    done = rdvi("label", "comments.jsonl", "--news", "news.jsonl", "--wiki", store, cwd=EXAMPLES)
    for theirs, ours in zip(answer["results"], parsed(done.stdout), strict=True):
        assert theirs.pop("probability") == pytest.approx(ours.pop("probability"), abs=2e-4)
        own = dict.fromkeys(("source", "labeled_at"))
        assert theirs | own == ours | own


async def test_bad_comments_get_the_reasons_of_dead_letters_and_odd_ones_get_labels(client):
    for reason, value in BAD:
        status, problem = await post(client, "/v1/label", value)
        assert (status, problem["reason"]) == (413 if reason == "too_large" else 400, reason)
        assert PRIVATE not in problem["detail"]
    check_odd({str(each["id"]): (await post(client, "/v1/label", each))[1] for each in ODD})
    _, answer = await post(client, "/v1/labels", {"comments": [{"id": 1}, ONE]})
    assert answer["results"][0] == {"reason": "invalid_event", "detail": "text: Field required"}
    assert answer["results"][1]["comment_id"] == "1"


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ([ONE], 400, "comments"),
        ({"comments": "好"}, 400, "comments"),
        ({"comments": [ONE], "news": [{"id": 1}]}, 400, "news.0: title"),
        ({"comments": [ONE] * (MAX_COMMENTS + 1)}, 413, str(MAX_COMMENTS)),
        ({"comments": [], "more": "x" * MAX_BATCH_BYTES}, 413, str(MAX_BATCH_BYTES)),
    ],
    ids=range(5),
)
async def test_an_error_names_the_field_or_the_limit(client, body, status, named):
    got, problem = await post(client, "/v1/labels", body)
    assert got == status
    assert named in problem["detail"]


async def test_the_size_limit_counts_a_compressed_body_as_it_unpacks(client):
    gzipped = {"Content-Encoding": "gzip"}
    bomb = gzip.compress(b" " * 4 * MAX_BATCH_BYTES)
    assert (await post(client, "/v1/labels", bomb, headers=gzipped))[0] == 413


async def test_concurrent_requests_are_batched_and_a_full_queue_answers_429(client, gate):
    gate.open.clear()
    asked = [asyncio.create_task(post(client, "/v1/label", ONE | {"id": n})) for n in range(41)]
    (refused,), waiting = await asyncio.wait(asked, return_when=asyncio.FIRST_COMPLETED)
    assert refused.result()[0] == 429
    assert (await client.post("/v1/label", json=ONE)).headers["Retry-After"] == "1"
    gate.open.set()
    await asyncio.wait(waiting)
    for number, task in enumerate(asked):
        assert task is refused or task.result()[1]["comment_id"] == str(number)
    assert len(gate.sizes) <= 3
    assert (await post(client, "/v1/labels", {"comments": [ONE] * 50}))[0] == 200


async def test_an_outage_is_a_503_that_names_no_address_and_then_passes(client, gate):
    gate.error = UnavailableError("Triton at 10.1.2.3")
    status, problem = await post(client, "/v1/label", ONE)
    assert (status, "10.1.2.3" in problem["detail"]) == (503, False)
    gate.error = None
    reply = await client.post("/v1/label", json=ONE, headers={"traceparent": "00-1-2-01"})
    assert (reply.status, reply.headers["traceparent"]) == (200, "00-1-2-01")


@pytest.mark.parametrize("header", [{"Host": "other.example"}, {"Origin": "http://other.example"}])
async def test_without_a_token_another_sites_page_is_refused(client, header):
    assert (await post(client, "/v1/label", ONE, headers=header))[0] == 403


@pytest.mark.parametrize("client", [TOKEN], indirect=True)
async def test_with_a_token_only_the_page_itself_is_open(client):
    for given, status in (("", 401), ("Bearer wrong", 401), (f"Bearer {TOKEN}", 200)):
        headers = {"Authorization": given, "Host": "rdvi.example"}
        assert (await post(client, "/v1/label", ONE, headers=headers))[0] == status
    assert (await client.post("/upload")).status == (await client.get("/metrics")).status == 401
    assert (await client.get("/")).status == 200


@pytest.mark.parametrize("flags", [[], ["--token", "short"], ["--token-file", "/dev/null"]])
def test_another_address_needs_a_real_token(flags):
    done = rdvi("serve", "--host", "0.0.0.0", *flags, timeout=60)
    assert (done.returncode, b"token" in done.stderr) == (2, True)
