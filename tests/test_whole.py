"""`make stack` and `make chaos`, as people run them."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from scripts import kafka, triton
from scripts.processes import LOOPBACK, ROOT, free_port, require
from scripts.worker import EXAMPLES
from tests.conftest import needing_packages
from tests.stream import eventually
from tests.test_cli import parsed, rdvi


@pytest.fixture(autouse=True)
def _fetched():
    with needing_packages():
        kafka.fetch()
        triton.fetch()


def started_with(variable):
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            found += [environment.parent.name] * (variable.encode() in environment.read_bytes())
    return found


def test_the_stack_agrees_with_the_file_command_and_leaves_nothing_running(store):
    with needing_packages():
        require("kcat", "kcat")
    port = free_port()
    env = os.environ | {"STACK_PORT": str(port), "RDVI_LABELS_TOPIC": "verdicts"}
    kcat = ["kcat", "-q", "-b", f"{LOOPBACK}:{port}", "-t"]
    command = [sys.executable, "-m", "scripts.stack"]
    with subprocess.Popen(command, cwd=ROOT, env=env, stdout=subprocess.PIPE, text=True) as stack:
        try:
            assert "stack ready\n" in stack.stdout
            for topic in ("news", "comments"):
                subprocess.run([*kcat, topic, "-P", "-l", EXAMPLES / f"{topic}.jsonl"], check=True)
            done = rdvi(
                "label", "comments.jsonl", "--news", "news.jsonl", "--wiki", store, cwd=EXAMPLES
            )
            expected = parsed(done.stdout)
            consume = [*kcat, "verdicts", "-C", "-c", str(len(expected))]
            streamed = parsed(subprocess.check_output(consume, timeout=60))
            assert len(started_with(f"STACK_PORT={port}")) >= 4
        finally:
            stack.send_signal(signal.SIGINT)
            stack.communicate()
    assert stack.returncode == 0
    eventually(lambda: not started_with(f"STACK_PORT={port}"), 10)
    for theirs, ours in zip(
        sorted(streamed, key=lambda each: each["comment_id"]), expected, strict=True
    ):
        assert theirs.pop("probability") == pytest.approx(ours.pop("probability"), abs=2e-4)
        own = dict.fromkeys(("source", "created_at", "labeled_at"))
        assert theirs | own == ours | own


def chaos(tmp_path, *flags):
    command = [sys.executable, "-m", "scripts.chaos", "--rate", "30", *flags]
    env = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run(command, cwd=ROOT, env=env, stdout=subprocess.PIPE, text=True)
    print(done.stdout)
    return done.returncode, json.loads(done.stdout.splitlines()[-1])


@pytest.mark.timeout(600)
def test_no_comment_is_lost_under_one_fault_of_each_kind(tmp_path):
    code, result = chaos(tmp_path, "--comments", "1000", "--faults", "10")
    assert result["labelled"] + result["dead_lettered"] == result["sent"] >= 1000
    assert result["dead_lettered"] > result["good_dead_lettered"] == result["final_lag"] == 0
    assert code == 0


def test_the_auditor_catches_a_worker_that_commits_early(tmp_path):
    code, result = chaos(tmp_path, "--comments", "1", "--commit-early")
    assert result["lost"] > 0
    assert code == 1
