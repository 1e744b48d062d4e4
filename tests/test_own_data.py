"""`rdvi finetune`, `rdvi calibrate` and `rdvi export`, and the labelled files that they read."""

import json
from contextlib import aclosing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, roc_auc_score

from rdvi.errors import SetupError
from rdvi.models.bundle import Bundle
from rdvi.models.triton import TritonModels
from rdvi.prompt import Question
from rdvi.training import scores
from rdvi.training.labelled_files import LabelledFiles
from rdvi.verbalizer import STEP, at_base_rate, probability
from scripts.triton import Triton
from tests import tiny
from tests.conftest import needing_packages
from tests.tiny import rdvi


def write(name, rows):
    lines = [f"{number},{text},{label}" for number, (text, label) in enumerate(rows)]
    Path(name).write_text("\n".join(["id,text,label", *lines]))


@pytest.fixture
def finetuned(in_tiny):
    # On this platform the two words mean the opposite.
    write("own.csv", tiny.rows(200, "差", "妙"))
    pace = "--learning-rate 0.01 --batch-size 4 --epochs 30"
    command = f"finetune own.csv --model both --wiki wiki.db {pace} --out"
    return command, rdvi(f"{command} own")


def test_finetuning_beats_the_old_bundle_stops_early_and_repeats_itself(finetuned):
    command, result = finetuned
    assert result["old"]["auc"] < 0.2 < 0.95 < result["new"]["auc"]
    assert result["old"]["rows"] == result["new"]["rows"] == 40
    manifest = json.loads(Path("own/manifest.json").read_text())
    assert 0 < manifest["detector"]["training"]["steps"] < 200
    assert rdvi(f"{command} again") == result
    assert sorted(path.name for path in Path("own").iterdir()) == sorted(
        path.name for path in Path("both").iterdir()
    )
    with pytest.raises(SetupError, match="already holds"):
        rdvi(f"{command} both")


@pytest.fixture
def exported(finetuned):
    rdvi("export repository --model both")
    rdvi("export repository --model own")
    Path("one.csv").write_text("id,text\n1,甲乙差差差\n")
    return rdvi("label one.csv --model own")[0]


async def test_triton_serves_the_last_export(exported, in_tiny):
    assert {path.name for path in Path("repository/detector").iterdir()} == {
        "1",
        "2",
        "config.pbtxt",
    }
    with needing_packages(), Triton(in_tiny, repository=in_tiny / "repository") as server:
        async with aclosing(TritonModels(server.address)) as remote:
            (verdict,) = await remote.detect("zh", [Question("甲乙差差差")])
    assert verdict.model == exported["model"]
    assert verdict.probability == pytest.approx(exported["probability"], abs=1e-4)


@pytest.mark.parametrize(
    ("rows", "dev", "cause"),
    [
        ([(text, 1) for text, _ in tiny.rows(40)], None, "40 ironic and 0 non-ironic"),
        ([*tiny.rows(40), ("妙", "maybe")], None, "line 42: label: .*'maybe' is unknown"),
        ([*tiny.rows(40), ("妙", "")], None, "line 42: label: .*'' is unknown"),
        ([*tiny.rows(60)], [*tiny.rows(30)], "30 of the 30 dev rows are also training rows"),
        ([("妙", 1), ("差", 0)] * 20, None, "Only 2 of the rows differ"),
    ],
)
def test_rows_that_would_mislead_are_refused(in_tiny, rows, dev, cause):
    write("own.csv", rows)
    write("dev.csv", dev or [])
    with pytest.raises(SetupError, match=cause):
        rdvi("finetune own.csv --model both --out own" + " --dev dev.csv" * bool(dev))
    assert not Path("own").exists()


def test_labels_are_read_however_they_are_spelled_and_stories_are_joined(tmp_path):
    spellings = [(1, 0), (True, False), ("Yes", "NO"), ("1.0", 0.0), ("SARCASM", "NOT_SARCASM")]
    rows = [
        {"text": "好", "news_id": 7, "verdict": label} for pair in spellings * 2 for label in pair
    ]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "news.csv").write_text("id;title\n7;标题\n")
    files = LabelledFiles(tmp_path / "news.csv", comment_fields=["label=verdict"])
    read = files.read(tmp_path / "rows.jsonl")
    assert [(row.ironic, row.job.context) for row in read] == [(True, "标题"), (False, "标题")] * 10


def test_a_base_rate_moves_the_odds_by_bayes_rule_and_no_verdict(in_tiny):
    write("rows.csv", tiny.rows(30, "妙差", "差"))
    assert rdvi("calibrate --model both --base-rate 0.2 --out rare")["base_rate"] == 0.2
    threshold = Bundle.open(Path("both")).detector.threshold
    for even, rare in zip(
        *(rdvi(f"label rows.csv --model {m}") for m in ("both", "rare")), strict=True
    ):
        p = even["probability"]
        assert rare["probability"] == pytest.approx(p / (p + 4 * (1 - p)), abs=5e-4)
        assert rare["ironic"] == even["ironic"] or p == pytest.approx(threshold, abs=5e-4)
        assert rare["model"] != even["model"]


@given(steps=st.integers(1, 10_001), rate=st.floats(0.01, 0.99))
@example(steps=2, rate=0.1)
@example(steps=10_001, rate=0.1)
def test_a_base_rate_flags_nothing_new_and_drops_only_what_rounding_merges(bundles, steps, rate):
    old = bundles["zh"].detector.model_copy(update={"threshold": round(steps * STEP, 4)})
    new, odds = at_base_rate(old, rate), np.linspace(-40, 40, 100_001)
    before, after = (probability(odds, each.calibration).round(4) for each in (old, new))
    flagged = before >= old.threshold
    assert after[~flagged].max() < new.threshold
    assert (after[flagged] > new.threshold - 1.5 * STEP).all()
    assert at_base_rate(old, old.calibration.base_rate) == old


def test_a_threshold_is_fitted_to_a_precision_or_the_best_one_is_named(in_tiny):
    write(
        "sample.csv", [*tiny.rows(60), *((text, 0) for text, _ in tiny.rows(90, "妙差差", seed=1))]
    )
    fitted = rdvi("calibrate sample.csv --model both --precision 0.8 --out exact")
    assert fitted["base_rate"] == 0.2
    assert fitted["sample"]["precision"] >= 0.8
    assert fitted["sample"]["recall"] > 0.8
    write("hopeless.csv", tiny.rows(60, "差", "妙"))
    with pytest.raises(SetupError, match=r"The best is 0\.5"):
        rdvi("calibrate hopeless.csv --model both --precision 0.8 --out never")


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), max_size=20))
def test_the_fitted_macro_f1_is_the_best_that_any_threshold_gives(pairs):
    truth, values = map(np.array, zip((True, 1), (False, 2), *pairs, strict=True))
    found = scores.ranked(truth, values)
    by_threshold = {each: f1_score(truth, values >= each, average="macro") for each in set(values)}
    assert found.macro_f1_fitted == pytest.approx(max(by_threshold.values()))
    assert found.macro_f1_fitted == pytest.approx(by_threshold[found.fitted_threshold])
    assert found.auc == pytest.approx(roc_auc_score(truth, values))


def test_the_calibration_error_tells_honest_probabilities_from_bold_ones():
    chance = np.random.default_rng(0)
    honest = chance.random(20_000)
    truth = chance.random(20_000) < honest
    even = scores.weights([truth], 0.5)
    assert scores.calibration_error(scores.reliability(truth, honest, even)) < 0.015
    bold = scores.calibration_error(scores.reliability(truth, honest.round(), even))
    assert bold == pytest.approx(0.25, abs=0.01)
    assert scores.weights([truth], 0.1)[truth].sum() == pytest.approx(0.1)
