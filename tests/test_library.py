import asyncio
import re
import subprocess
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rdvi
from rdvi.batching import Batcher
from scripts.processes import LOOPBACK, ROOT, free_port
from scripts.worker import example_events


@pytest.fixture(scope="module")
def labeller(store):
    with rdvi.Labeller(wiki=store) as made:
        yield made


def test_the_readme_labels_a_list_in_three_lines_and_prints_nothing_else(tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert re.fullmatch(r"(True|False) 0\.\d+\n", done.stdout)


async def test_both_calls_agree_inside_a_running_loop_as_in_a_notebook(labeller):
    comments, news = example_events("comments"), example_events("news")
    waited, awaited = labeller.label(comments, news), await labeller.alabel(comments, news)
    assert [label.comment_id for label in waited] == [each["id"] for each in comments]
    for one, other in zip(waited, awaited, strict=True):
        assert one.probability == pytest.approx(other.probability, abs=2e-4)
        assert one.evidence == other.evidence != []


def test_texts_rows_of_a_data_frame_and_events_mix_and_a_bad_one_costs_only_itself(labeller):
    nan = float("nan")
    given = [
        "真是太好了",
        {"text": "好", "news_id": 7.0, "context": nan, "created_at": nan},
        rdvi.Comment(id="mine", text="好", news_id="unknown"),
        {"text": 5},
        " ",
        {"text": "好", "meta": {"what": object()}},
    ]
    plain, row, event, *bad = labeller.label(given, [{"id": 7, "title": "美国上调关税"}])
    assert (plain.comment_id, row.comment_id, event.comment_id) == ("0", "1", "mine")
    assert (row.entities, row.degraded, event.degraded) == (["美国"], [], ["no_news"])
    assert [each.reason for each in bad] == ["invalid_event", "blank_text", "invalid_event"]
    assert bad[0].detail.startswith("text:")
    assert labeller.label([]) == []


def test_mistakes_are_errors_that_say_what_to_do(labeller):
    with pytest.raises(TypeError, match="Give a list"):
        labeller.label("真是太好了")
    with pytest.raises(ValueError, match=r"news\.0: title"):
        labeller.label(["好"], [{"id": 1}])
    with pytest.raises(rdvi.SetupError, match="no wiki store"):
        rdvi.Labeller(wiki="missing.db")
    with (
        rdvi.Labeller(triton=f"{LOOPBACK}:{free_port()}") as remote,
        pytest.raises(rdvi.UnavailableError),
    ):
        remote.label(["好"] * 300)
    with pytest.raises(RuntimeError, match="closed"):
        remote.label(["好"])
    assert [thread.name for thread in threading.enumerate()].count("rdvi") == 1


@given(st.lists(st.integers(0, 400), min_size=1, max_size=8))
def test_every_caller_gets_its_own_results_and_a_short_list_passes_a_long_one(sizes):
    batches = []

    async def label(jobs):
        batches.append(jobs)
        await asyncio.sleep(0)
        return jobs

    async def ask():
        batcher = Batcher(label)
        return await asyncio.gather(*map(batcher.label, lists))

    lists = [[(caller, n) for n in range(size)] for caller, size in enumerate(sizes)]
    assert asyncio.run(ask()) == lists
    assert len(batches) == -(-sum(sizes) // 128)
    assert all(each[0] in batches[0] for each in lists if each)
