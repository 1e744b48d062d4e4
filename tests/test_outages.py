import signal
import time

import pytest

from rdvi.errors import Reason, RejectedError
from scripts.processes import LOOPBACK, free_port
from streams import storm
from streams.progress import Progress
from tests.faults import HANG
from tests.stream import comments, eventually
from tests.test_stream import FAULTY


def paused_for(worker, cause):
    status, body = worker.probe("readyz")
    return status == 503 and cause in body


def test_a_refused_produce_commits_nothing_and_dead_letters_nothing(stream):
    stream.create_inputs()
    worker = stream.worker()
    stream.kafka.limit_record_size(stream.labels, 100)
    time.sleep(0.5)
    stream.send(stream.comments, comments(300))
    eventually(lambda: paused_for(worker, "MessageSizeTooLargeError"))
    assert stream.lag() == 300
    assert worker.probe("livez")[0] == 200

    # Now a batch is too large and a label is not, except for one with a huge `meta`.
    stream.kafka.limit_record_size(stream.labels, 2000)
    stream.send(stream.comments, comments(1, 300, meta={"pad": "x" * 100_000}) + comments(1, 301))
    assert len(stream.labelled(301)) == 301
    (letter,) = stream.read(stream.dead, 1)
    assert (letter["reason"], letter["source"]["offset"]) == ("too_large", 300)


def test_without_triton_a_worker_stays_alive_and_stops_at_once_with_nothing_lost(stream, triton):
    stream.create_inputs()
    worker = stream.worker("--stall-seconds", "25")
    triton.signal(signal.SIGSTOP)
    try:
        stream.send(stream.comments, comments(300))
        sent_at = time.monotonic()
        eventually(lambda: paused_for(worker, "Triton"))
        time.sleep(max(sent_at + 27 - time.monotonic(), 0))
        assert worker.probe("livez")[0] == 200
        assert worker.terminate() == 0
    finally:
        triton.signal(signal.SIGCONT)
    assert stream.lag() == 300
    stream.worker()
    assert len(stream.labelled(300)) == 300
    assert stream.messages(stream.dead) == []


def test_a_stuck_worker_fails_its_probe_and_commits_nothing_past_the_stuck_batch(stream):
    stream.create_inputs()
    worker = stream.worker("--stall-seconds", "4", program=FAULTY)
    time.sleep(5)
    assert worker.probe("livez")[0] == 200, "an idle worker is alive"
    stream.send(stream.comments, [{"id": "stuck", "text": HANG}, *comments(1000)])
    eventually(lambda: f"{stream.comments}: no progress" in worker.probe("livez")[1])
    assert worker.probe("livez")[0] == 503
    assert stream.lag() == 1001
    stream.send(stream.news, [{"id": 1, "title": "新闻"}])
    assert stream.read(stream.stories, 1)[0]["title"] == "新闻", "one full lane blocks no other"
    assert worker.terminate() == 0


def test_a_change_of_schema_pauses_the_feed_and_says_why(stream):
    stream.create_inputs()
    stream.send(stream.comments, [{"id": number, "body": "好"} for number in range(600)])
    worker = stream.launch()
    eventually(lambda: paused_for(worker, "text: Field required"))
    assert worker.probe("livez")[0] == 200
    assert worker.terminate() == 0
    assert any("were rejected" in line.get("reason", "") for line in worker.logged())
    left = stream.lag()
    assert left > 400
    stream.worker("--comment-field", "text=body")
    stream.replay()
    assert len(stream.labelled(600)) == 600


def test_a_worker_waits_for_a_broker_that_is_not_there_yet(stream):
    worker = stream.launch("--broker", f"{LOOPBACK}:{free_port()}")
    eventually(lambda: paused_for(worker, "no connection"))
    assert worker.probe("livez")[0] == 200
    assert worker.terminate() == 0


def test_a_group_that_we_may_not_join_is_an_error(stream):
    stream.create_inputs()
    with stream.kafka.denying("READ", stream.group, "GROUP"):
        worker = stream.launch()
        assert worker.process.wait(60) == 2
    assert "GroupAuthorizationFailed" in worker.logged()[-1]["problem"]


@pytest.mark.parametrize(
    ("outcomes", "slept"),
    [
        ([Reason.INVALID_JSON] * 199, 60),
        ([Reason.INVALID_JSON] * 600, 60 + 120 + 240),
        (([Reason.INVALID_JSON] * 9 + [None]) * 100, 0),
        ([Reason.TOMBSTONE, Reason.UNSUPPORTED_LANGUAGE] * 500, 0),
        (([Reason.INVALID_JSON] * 200 + [None] * 200) * 2, 60 + 60),
    ],
)
async def test_pauses_double_only_while_nearly_everything_is_rejected(outcomes, slept, monkeypatch):
    class Clock:
        now = 0

        def monotonic(self):
            return self.now

        async def sleep(self, seconds):
            self.now += seconds

    clock = Clock()
    monkeypatch.setattr(storm, "time", clock)
    monkeypatch.setattr(storm, "asyncio", clock)
    guard = storm.StormGuard("comments", Progress(1), 60)
    for reason in outcomes:
        await guard.admit([reason and RejectedError(reason, "why")])
    assert clock.now == slept
