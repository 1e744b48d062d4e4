from scripts.processes import LOOPBACK, free_port
from scripts.worker import example_events
from tests.cases import PRIVATE
from tests.test_cli import rdvi
from tests.test_released import RELEASED


def doctor(stream, *flags):
    done = rdvi("doctor", "--lang", "zh", *flags, env=stream.env, text=True)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout


def test_a_sound_set_up_passes_and_nothing_is_created(stream):
    stream.create_inputs(comments=3)
    stream.send(stream.comments, example_events("comments"))
    code, said = doctor(stream)
    assert code == 0, said
    assert {line.split()[0] for line in said.splitlines()} == {"ok"}
    assert "has 3 partitions, and a lag of 8" in said
    assert not stream.partitions(stream.labels)


def test_it_finds_what_is_wrong_with_topics_and_says_how_to_fix_it(stream, kafka):
    kafka.create_topic(stream.comments)
    kafka.create_topic(stream.labels, cleanup_policy="compact")
    stream.send(stream.comments, [{"id": 1, "body": PRIVATE}])
    code, said = doctor(stream, "--wiki", RELEASED / "store-1.db")
    assert code == 1
    for remedy in ("--news-topic", "--comment-field", "cleanup.policy=delete", "wiki import"):
        assert remedy in said
    assert PRIVATE not in said
    assert not stream.partitions(stream.news)
    assert "rejected" not in doctor(stream, "--comment-field", "text=body")[1]


def test_one_failure_hides_no_other(stream):
    nobody = f"{LOOPBACK}:{free_port()}"
    wikis = ("--wiki", "missing.db", "--wiki", f"http://{nobody}")
    code, said = doctor(stream, "--broker", nobody, "--triton", nobody, *wikis)
    failed = [line.split()[1] for line in said.splitlines() if line.startswith("failed")]
    assert (code, failed) == (1, ["triton", "wiki", "wiki", "broker"])
