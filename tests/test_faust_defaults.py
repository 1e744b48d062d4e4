"""Why `streams/` does its own fetching, publishing and committing: stock Faust on the real broker.

Each test names the one that shows the worker getting the same case right.
"""

import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from scripts.processes import Server
from tests.stream import Stream, comments, eventually

TRAPS = ["raising", "raising_in_a_batch", "raising_in_noack_take", "out_of_order", "failed_send"]
PROGRAMS = {trap: trap for trap in (*TRAPS, "stuck", "full_queue")} | {
    "undecodable": "plain",
    "gaps": "plain",
}


class Stock(Stream):
    def __init__(self, kafka, folder, case, stack):
        super().__init__(kafka, kafka, "off", folder, f"stock-{case}", stack)
        self.comments = self.group
        for topic in (self.comments, f"{self.group}-other"):
            kafka.create_topic(topic)
        kafka.create_topic(f"{self.group}-out", max_message_bytes=20)
        self._fill(case)
        program = Path(__file__).with_name("stock_faust.py")
        command = [sys.executable, program, PROGRAMS[case], kafka.address, self.group]
        env = {"FAUST_DATADIR": str(folder / case)}
        self.server = stack.enter_context(
            Server(command, folder / f"{case}.log", lambda: True, env)
        )

    def _fill(self, case):
        if case == "gaps":
            producer = self.transactional()
            for number in range(40):
                producer.begin_transaction()
                self.send(self.comments, comments(1, number), producer)
                (producer.abort_transaction if number == 5 else producer.commit_transaction)(30)
        elif case == "undecodable":
            self.send(self.comments, [*comments(1), b"{broken", None, *comments(1, 3)], key="k")
        else:
            self.send(self.comments, comments(200 if case == "full_queue" else 10))

    def done(self):
        return [int(line) for line in self.server.log.read_text().splitlines() if line.isdecimal()]


@pytest.fixture(scope="module")
def stock(kafka, tmp_path_factory):
    """All start together, since each spends its time waiting for a commit."""
    folder = tmp_path_factory.mktemp("stock")
    with ExitStack() as stack:
        yield {case: Stock(kafka, folder, case, stack) for case in PROGRAMS}


@pytest.mark.parametrize(
    ("case", "lost"),
    [
        ("raising", {3}),
        ("raising_in_a_batch", {0, 1, 2, 3, 4}),
        ("raising_in_noack_take", set(range(10))),
        ("out_of_order", {0}),
        ("failed_send", set(range(10))),
    ],
)
def test_it_commits_past_work_that_was_never_done(stock, case, lost):
    """The worker: all of test_outages.py."""
    app = stock[case]
    eventually(lambda: app.lag() < 10 - min(lost), 60)
    assert lost.isdisjoint(app.done())
    assert app.messages(f"{app.group}-out") == []


def test_it_drops_a_record_that_it_cannot_decode(stock):
    """The worker: test_bad_records_get_dead_letters_and_odd_ones_get_labels."""
    app = stock["undecodable"]
    eventually(lambda: 3 in app.done() and app.lag() <= 1, 60)
    assert app.done() == [0, 3]


def test_it_reads_aborted_records(stock):
    """The worker: test_aborted_records_are_not_labelled_and_gaps_leave_no_lag."""
    app = stock["gaps"]
    eventually(lambda: len(app.done()) == 40)
    assert 5 in app.done()


def test_one_full_queue_blocks_every_topic(stock):
    """The worker: test_a_stuck_worker_fails_its_probe_and_commits_nothing_past_the_stuck_batch."""
    app = stock["full_queue"]
    eventually(app.done)
    app.send(f"{app.group}-other", comments(1, 999))
    time.sleep(4)
    assert app.done() == [0]


def test_its_shutdown_waits_for_an_event_in_flight_with_no_deadline(stock):
    """The worker: the same test, whose last step stops a stuck worker."""
    app = stock["stuck"]
    eventually(app.done)
    app.server.signal(signal.SIGTERM)
    with pytest.raises(subprocess.TimeoutExpired):
        app.server.process.wait(12)
