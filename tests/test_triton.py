import asyncio
import json
from contextlib import aclosing

import numpy as np
import pytest

from rdvi.errors import UnavailableError
from rdvi.models.triton import InferenceError, TritonModels, TritonTls
from rdvi.prompt import Question
from scripts.processes import http_get
from scripts.triton import Triton
from tests.conftest import needing_packages

QUESTIONS = [
    Question("真是好极了\0"),
    Question("长" * 500, "标题", ("知识" * 200, "第二段")),
    *(Question(f"第{number}条", "新闻") for number in range(300)),
]


@pytest.fixture
async def remote(triton):
    async with aclosing(TritonModels(triton.address)) as models:
        yield models


async def test_triton_answers_as_the_engines_do_in_process(remote, models):
    theirs, ours = [await each.detect("zh", QUESTIONS) for each in (remote, models)]
    assert [each[1:] for each in theirs] == [each[1:] for each in ours]
    assert [each[0] for each in theirs] == pytest.approx([each[0] for each in ours], abs=1e-5)
    texts = [question.text for question in QUESTIONS]
    theirs, ours = [await each.encode("zh", texts) for each in (remote, models)]
    assert theirs.ranker == ours.ranker
    assert np.allclose(theirs.rows, ours.rows, atol=1e-3)


def detector_count(triton, name):
    return json.loads(http_get(triton.http_port, "/v2/models/detector/stats")[1])["model_stats"][0][
        name
    ]


@pytest.mark.parametrize("model", ["ranker", "detector"])
def test_no_queue_policy_keeps_the_batcher_asleep(triton, model):
    config = json.loads(http_get(triton.http_port, f"/v2/models/{model}/config")[1])
    assert not config["dynamic_batching"].get("default_queue_policy")
    assert not config["dynamic_batching"]["priority_levels"]


async def test_calls_that_are_given_up_leave_the_queue(triton, remote, monkeypatch):
    before, calls, batch = detector_count(triton, "inference_count"), 100, [QUESTIONS[0]] * 128
    with monkeypatch.context() as hurried:
        hurried.setattr("rdvi.models.triton._CALL_SECONDS", 1)
        flood = (remote.detect("zh", batch) for _ in range(calls))
        outcomes = await asyncio.gather(*flood, return_exceptions=True)
    given_up = sum(isinstance(each, UnavailableError) for each in outcomes)
    assert given_up > calls / 2
    await remote.detect("zh", [Question("好")])
    answered = (detector_count(triton, "inference_count") - before) // len(batch)
    assert answered < calls - given_up / 2


async def test_requests_are_batched_and_a_bad_one_fails_alone(triton, models):
    async def ask(question):
        async with aclosing(TritonModels(triton.address)) as client:
            return (await client.detect("zh", [question]))[0]

    before, good = detector_count(triton, "execution_count"), QUESTIONS[1:30]
    bad = Question("坏", knowledge=(7,))
    *answers, failure = await asyncio.gather(*map(ask, [*good, bad]), return_exceptions=True)
    assert isinstance(failure, InferenceError)
    expected = [each.probability for each in await models.detect("zh", good)]
    assert [each.probability for each in answers] == pytest.approx(expected, abs=1e-5)
    assert detector_count(triton, "execution_count") - before < len(good)


async def test_a_language_that_the_server_lacks_is_no_fault_of_the_comment(remote):
    with pytest.raises(UnavailableError, match="this server has zh"):
        await remote.encode("xx", ["text"])


async def test_tls_is_verified_both_ways(tmp_path, secrets):
    flags = [
        "--grpc-use-ssl-mutual=true",
        f"--grpc-server-cert={secrets.server_cert}",
        f"--grpc-server-key={secrets.server_key}",
        f"--grpc-root-cert={secrets.ca}",
    ]
    identity = (secrets.client_cert, secrets.client_key)
    with needing_packages(), Triton(tmp_path, *flags) as server:
        async with aclosing(TritonModels(server.address, TritonTls(secrets.ca, *identity))) as good:
            assert len((await good.encode("zh", ["好"])).rows) == 1
        for tls in (None, TritonTls(secrets.ca), TritonTls(secrets.other_ca, *identity)):
            async with aclosing(TritonModels(server.address, tls)) as refused:
                with pytest.raises(UnavailableError):
                    await refused.encode("zh", ["好"])
