import base64
import json
import os
import subprocess
import sys
from itertools import count

import pytest
from jsonschema import validate

from rdvi.events import Comment, LineSource
from rdvi.file_labelling import label_rows
from rdvi.files import Row
from rdvi.models.bundle import Bundle
from rdvi.stories import StoryTable
from scripts import configuration, schemas
from scripts.processes import LOOPBACK, free_port
from scripts.worker import EXAMPLES, RDVI
from tests.cases import BAD, ODD, PRIVATE, check_odd

COMMENTS = EXAMPLES / "comments.jsonl"
WITHOUT_TORCH = [
    *(sys.executable, "-c"),
    "import sys; sys.modules['torch'] = None; from workers.cli import main; main()",
]


def rdvi(*flags, program=RDVI, env=None, **options):
    command = [*program, *map(str, flags)]
    return subprocess.run(command, env=os.environ | (env or {}), capture_output=True, **options)


def parsed(lines):
    return [json.loads(line) for line in lines.splitlines()]


def schema(name):
    return json.loads((schemas.FOLDER / f"{name}.schema.json").read_text())


def test_the_generated_files_are_current():
    assert configuration.PAGE.read_text() == configuration.generate()
    assert {file.name: file.read_text() for file in schemas.FOLDER.iterdir()} == schemas.generate()


def test_the_examples_are_labelled_in_order_without_torch(store, models):
    models.detector("zh")
    done = rdvi(
        *("label", COMMENTS, "--news", EXAMPLES / "news.jsonl"),
        program=WITHOUT_TORCH,
        env={"RDVI_WIKI": f"off,{store}", "RDVI_NEWS_TOPIC": "only for workers"},
    )
    assert (done.returncode, done.stderr) == (0, b"")
    labels, comments = parsed(done.stdout), parsed(COMMENTS.read_bytes())
    assert [label["comment_id"] for label in labels] == [comment["id"] for comment in comments]
    for line, (label, comment) in enumerate(zip(labels, comments, strict=True), 1):
        validate(comment, schema("comment"))
        validate(label, schema("label"))
        assert label["source"] == {"file": str(COMMENTS), "line": line}
        assert label["evidence"]


def test_a_base_rate_needs_no_torch_and_training_names_its_extra(tmp_path):
    done = rdvi("calibrate", "--base-rate", "0.1", "--out", tmp_path / "b", program=WITHOUT_TORCH)
    assert done.returncode == 0
    assert Bundle.open(tmp_path / "b").detector.calibration.base_rate == 0.1
    missing = rdvi("train", "ranker", "x", "--out", "y", program=WITHOUT_TORCH)
    assert b"the `train` extra" in missing.stderr


def test_bad_rows_get_dead_letters_and_odd_ones_get_labels(store, tmp_path):
    lines = [json.dumps(each).encode() for each in ODD] + [value for _, value in BAD]
    rejects = tmp_path / "rejects.jsonl"
    done = rdvi("label", "-", "--wiki", store, "--rejects", rejects, input=b"\n".join(lines))
    assert done.returncode == 1
    check_odd({label["comment_id"]: label for label in parsed(done.stdout)})
    letters = parsed(rejects.read_bytes())
    assert [letter["reason"] for letter in letters] == [reason for reason, _ in BAD]
    for letter in letters[:-1]:
        validate(letter, schema("dead-letter"))
        assert base64.b64decode(letter["original"]["value"]) == lines[letter["source"]["line"] - 1]
    assert letters[-1]["original"] is None
    assert PRIVATE not in str(parsed(done.stderr))


def test_a_row_on_a_pipe_is_answered_before_the_next_one_comes():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*RDVI, "label", "-", "--encoding", "gb18030"], **pipes) as process:
        for number, text in enumerate(["id,text\r\n0,好\r\n", "1,很好\r\n"]):
            process.stdin.write(text.encode("gb18030"))
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["comment_id"] == str(number)
        assert b"rdvi wiki import" in process.communicate()[1]
    assert process.returncode == 0


async def test_an_endless_file_is_read_only_a_few_batches_ahead(pipeline):
    numbers = count()
    source = LineSource(file="-", line=1)
    rows = (Row(source, b"", Comment(id=number, text=" ")) for number in numbers)
    batches, answered = label_rows(pipeline, rows, StoryTable()), 0
    while answered < 20_000:
        answered += len(await anext(batches))
    await batches.aclose()
    assert next(numbers) - answered < 2100


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["label", "missing.jsonl"], "missing.jsonl"),
        (["label", COMMENTS, "--wiki", "missing.db"], "rdvi wiki import"),
        (["label", COMMENTS, "--model", "."], "not a model bundle"),
        (["label", COMMENTS, "--triton", f"{LOOPBACK}:{free_port()}"], "Triton at"),
        (["label", COMMENTS, "--encoding", "klingon"], "not an encoding"),
        (["label", COMMENTS, "--no-such-flag"], "no-such-flag"),
        (["label", "own.csv", "--rejects", "./own.csv"], "would overwrite"),
        (["worker"], "needs --wiki"),
        (["worker", "--wiki", "off", "--labels-topic", "comments"], "distinct names"),
    ],
)
def test_a_command_that_cannot_run_exits_with_2_and_says_why(flags, cause, tmp_path):
    (tmp_path / "own.csv").write_text("id,text\n")
    done = rdvi(*flags, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, b"")
    assert cause in done.stderr.decode()
    assert b"Traceback" not in done.stderr
