"""The real commands, on base models small enough to train in seconds."""

import json
import random
from collections import Counter
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rdvi.errors import SetupError
from rdvi.events import Comment
from rdvi.experiments.trials import run_trial
from rdvi.models.bundle import Bundle, open_bundles
from rdvi.models.weights import slimmed
from rdvi.prompt import Question
from rdvi.training import loop
from rdvi.training.datasets import Row, load_sets, split_by_story
from rdvi.training.detector import Trainer, teachers_of
from rdvi.training.examples import SIBLINGS, Drawn, Example, Material, draw_epoch, in_families
from rdvi.training.learner import Learner
from rdvi.training.presets import Recipe, load_preset, shipped_presets
from rdvi.training.slimming import slim
from rdvi.training.variations import variations
from tests import tiny
from tests.tiny import rdvi

TRAIN = "train detector --data data --wiki wiki.db --ranker ranker --out new"


def test_a_bundle_is_trained_scored_and_served(in_tiny):
    bundle = Bundle.open(in_tiny / "both")
    scores = rdvi("evaluate --data data --wiki wiki.db --model both")
    assert scores == {"model": bundle.name, **bundle.detector.scores}
    assert scores["tosarcasm"]["auc"] > 0.95
    assert scores["tosarcasm"]["false_positive_rate"] <= 0.15
    assert b"site-packages" not in (in_tiny / "both/detector.onnx").read_bytes()


def test_a_slim_student_learns_from_its_teachers_and_each_step_is_done_once(in_tiny, monkeypatch):
    teacher = tiny.RECIPE["recipe"] | {"lora_rank": None, "learning_rate": 2e-3}
    student = {
        "verbalizer": {"ironic": ["是", "对"], "literal": ["否", "不"]},
        "recipe": {"heads": 1, "neurons": 24, "averaging": True},
        "distillation": {
            "teachers": 2,
            "rows": 480,
            "teacher": {"recipe": teacher | {"pretraining_epochs": 1}},
        },
    }
    Path("student.json").write_text(json.dumps(student))
    trained = rdvi(f"{TRAIN} --preset tiny.json --preset student.json")
    assert trained["tosarcasm"]["auc"] > 0.95
    tensors = Bundle.open(Path("new")).tensors("detector")
    neurons = [len(tensors[f"bert.encoder.layer.{n}.intermediate.dense.bias"]) for n in (0, 1)]
    assert neurons[0] == 24 < neurons[1]
    assert tensors["bert.encoder.layer.1.attention.self.key.bias"].shape == (16,)
    lines = [f"{text},{label}" for text, label in tiny.rows(60, "差", "妙")]
    Path("own.csv").write_text("\n".join(["text,label", *lines]))
    tuned = rdvi("finetune own.csv --model new --out tuned --learning-rate 0.01 --batch-size 4")
    assert tuned["new"]["auc"] > 0.9 > tuned["old"]["auc"]

    def only_finishing(network, batches, *_, **__):
        fits.append(len(batches))
        network.head.output.bias.data += 1

    fits = []
    monkeypatch.setattr(loop, "fit", only_finishing)
    Path("finish.json").write_text(json.dumps({"distillation": {"finish_on": ["tosarcasm"]}}))
    rdvi(f"{TRAIN}-finished --preset tiny.json --preset student.json --preset finish.json")
    finished = Bundle.open(Path("new-finished")).tensors("detector")
    assert len(fits) == 1
    assert finished.keys() == tensors.keys()
    for name, tensor in finished.items():
        assert tensor.dtype == tensors[name].dtype
        assert np.allclose(tensor, tensors[name] + 0.5 * (name == "head.output.bias"), atol=1e-3)
    monkeypatch.setattr(loop, "fit", None)
    assert rdvi(f"{TRAIN}-again --preset tiny.json --preset student.json") == trained


def test_each_kind_of_teacher_is_trained_with_each_seed():
    kinds = [{}, {"recipe": {"epochs": 9}}]
    preset = load_preset(["zh"]).changed(
        {"distillation": {"teachers": 2, "rows": 1, "teacher": kinds}}
    )
    found = teachers_of(preset, preset.distillation)
    assert [(each.recipe, seed) for each, seed in found] == [
        (recipe, seed) for recipe in (Recipe(), Recipe(epochs=9)) for seed in (0, 1)
    ]


@pytest.mark.parametrize("preset", ["paper", "peer"])
def test_the_papers_recipe_and_the_peer_are_served_as_they_were_trained(in_tiny, preset):
    trained = rdvi(f"{TRAIN} --preset {preset} --layers 2 --epochs 6 --learning-rate 0.002")
    assert trained["tosarcasm"]["auc"] > 0.95
    assert trained["tosarcasm"]["with_evidence"] == (preset == "paper")
    bundle = Bundle.open(Path("new"))
    assert bundle.detector.template.attention == "full"
    assert "bert.embeddings.word_embeddings.weight" in bundle.tensors("detector")


def test_a_further_language_needs_data_and_a_preset_and_no_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RDVI_CACHE", "cache")
    tiny.roberta(tmp_path / "base")
    Path("de.json").write_text(json.dumps(tiny.RECIPE | {"language": "de"}))
    lines = [f"{text},de,{label}" for text, label in tiny.rows(200, " super", " mies")]
    Path("rows.csv").write_text("\n".join(["text,lang,label", *lines]))
    presets = "--preset en --preset de.json"
    rdvi(f"train ranker {tiny.NOTES} --out ranker {presets} --batch-size 4")
    trained = rdvi(f"train detector --data rows.csv --wiki off --ranker ranker --out de {presets}")
    assert trained["rows"]["auc"] > 0.95
    Path("new.csv").write_text("id,text,lang\n1,甲乙丙丁甲乙 super super super,de\n")
    (label,) = rdvi("label new.csv --model de")
    assert (label["lang"], label["model"], label["ironic"]) == ("de", trained["model"], True)


def test_every_preset_is_valid_in_every_language_and_the_shipped_bundles_follow_theirs():
    for language, bundle in open_bundles().items():
        preset = load_preset([language])
        assert (bundle.detector.template, bundle.manifest.retrieval) == (
            preset.template,
            preset.retrieval,
        )
        recipe = preset.model_dump(mode="json", include={"recipe", "distillation"})
        assert recipe.items() <= bundle.detector.training.items()
        for name in shipped_presets().keys() - open_bundles():
            assert load_preset([language, name]).language == language
    assert load_preset(["en", "peer"]).base == "google-bert/bert-base-uncased"
    with pytest.raises(SetupError, match=r"recipe\.epochs"):
        load_preset(["zh"]).changed({"recipe": {"epochs": 0}})


def examples(name, ironic, literal):
    whole, alone = Question(name, "headline", ("segment",)), Question(name, "", ("other",))
    return [Example(whole, alone, n < ironic) for n in range(ironic + literal)]


def test_classes_weigh_the_same_within_each_set_and_inputs_are_sometimes_dropped():
    sets = {"a": examples("a", 700, 300), "b": examples("b", 100, 5000)}
    drawn = draw_epoch(sets, Recipe(), random.Random(0))
    for name in sets:
        rows = [row for row in drawn if row.question.text == name]
        assert sum(row.weight * (1 if row.target else -1) for row in rows) == pytest.approx(
            0, abs=1e-6
        )
    assert len({(bool(row.question.context), bool(row.question.knowledge)) for row in drawn}) == 4


@given(st.lists(st.sampled_from("abcde"), max_size=80), st.integers(0, 20))
def test_families_keep_every_row_and_put_a_storys_rows_side_by_side(stories, without_context):
    contexts = [*stories, *[""] * without_context]
    drawn = [Drawn(Question(str(n), context), 1) for n, context in enumerate(contexts)]
    ordered = in_families(drawn, random.Random(0))
    assert sorted(ordered) == sorted(drawn)
    stretches = Counter(key for key, _ in groupby(row.question.context for row in ordered))
    assert all(stretches[story] <= -(-rows // SIBLINGS) for story, rows in Counter(stories).items())


def test_a_batch_mixes_stories_however_many_rows_each_has():
    drawn = [Drawn(Question(str(n), f"story {n // 100}"), 1) for n in range(2000)]
    for batch in loop.batched(in_families(drawn, random.Random(0)), 32)[:-1]:
        assert len({row.question.context for row in batch}) >= 4


@given(st.text(min_size=1).filter(str.strip), st.integers(1, 40))
def test_variations_are_never_blank_and_never_change(text, count):
    material = Material({"a": examples(text, 2, 2)}, [Question("other words")], ["一句话。"])
    varied = variations(material, count)
    assert varied == variations(material, count + 5)[:count]
    assert len(varied) == count
    assert all(question.text.strip() for question in varied)


def test_an_adapter_holds_all_that_training_changed(in_tiny):
    preset = load_preset(["tiny.json"]).changed({"recipe": {"neurons": 16, "epochs": 1}})
    sets = {"a": examples("妙", 8, 0) + examples("差", 0, 8)}
    learner = Trainer(Material(sets), in_tiny / "work").train(preset, 0, in_tiny / "checkpoint")
    questions = [Question("妙"), Question("差", "新闻", ("知识",))]
    restored = Learner.of(preset, learner.adapter()).answer(questions).log_odds
    assert restored == pytest.approx(learner.answer(questions).log_odds, abs=0.02)
    assert np.ptp(restored) > 0.001


@pytest.mark.parametrize("rank", [4, None])
def test_a_cut_detector_answers_nearly_as_before_only_thanks_to_its_repair(in_tiny, rank):
    preset = load_preset(["tiny.json"]).changed({"recipe": {"lora_rank": rank}})
    questions = [Question(text) for text, _ in tiny.rows(200)]
    sets = {"a": [Example(Question(text), Question(text), label) for text, label in tiny.rows(200)]}
    wide = Trainer(Material(sets), in_tiny / "work").adapter(preset, 0)
    slimmer = preset.changed({"recipe": {"heads": 1, "neurons": 8}}).recipe
    cut = slim(Learner.of(preset, wide), slimmer, questions)
    unrepaired = cut | {name: slimmed(name, tensor, cut) for name, tensor in wide.items()}
    before, after, plain = (
        Learner.of(preset, each).answer(questions).log_odds for each in (wide, cut, unrepaired)
    )
    assert abs(after - before).mean() < min(0.05 * before.std(), abs(plain - before).mean() / 2)
    with pytest.raises(SetupError, match="cannot keep 9 of its 2"):
        slim(Learner.of(preset, wide), Recipe(heads=9), questions[:1])


@pytest.mark.parametrize("cut", [{}, {"heads": 1, "neurons": 24}], ids=["wide", "cut"])
def test_a_rehearsal_gives_a_lean_detector_the_answers_that_it_gave_before(in_tiny, cut):
    preset = load_preset(["tiny.json"])
    # The label shows in the mask's position, which `lean` moves.
    questions = [Question("妙" * length) for length in range(1, 9)]
    sets = {"a": [Example(each, each, len(each.text) > 4) for each in questions * 12]}
    trainer = Trainer(Material(sets), in_tiny / "work")
    earlier = preset.changed({"template": {"attention": "blocks"}})
    original = trainer.adapter(earlier, 0)
    # A small file takes far fewer rows than this.
    rehearsed = trainer.adapter(preset.changed({"recipe": cut | {"rehearsal_rows": 10**9}}), 0)
    before, after, unrehearsed = (
        Learner.of(*each).answer(questions).log_odds
        for each in ((earlier, original), (preset, rehearsed), (preset, original))
    )
    assert abs(after - before).mean() < abs(unrehearsed - before).mean() / 4
    assert len(rehearsed["bert.encoder.layer.0.intermediate.dense.bias"]) == cut.get("neurons", 64)


def test_a_specialist_has_half_the_say_on_its_own_sets_and_none_on_others(in_tiny, monkeypatch):
    teacher = {"recipe": tiny.RECIPE["recipe"]}
    distillation = {"teachers": 1, "rows": 64, "teacher": teacher, "finish_on": ["news"]}
    preset = load_preset(["tiny.json"]).changed(
        {
            "template": {"attention": "blocks"},
            "distillation": distillation | {"specialist": teacher},
        }
    )
    sets = {"news": examples("妙" * 12, 20, 20), "posts": examples("差" * 12, 20, 20)}
    trainer, questions = (
        Trainer(Material(sets), in_tiny / "work"),
        [each[0].whole for each in sets.values()],
    )
    before = Learner.of(preset, trainer.adapter(preset, 0)).answer(questions).log_odds
    monkeypatch.setattr(Trainer, "teach", lambda _, __, rows, ___: {"log_odds": np.full(rows, 4.0)})
    # A toy's states have too few dimensions to leave room for another answer.
    monkeypatch.setattr("rdvi.training.rehearsal._STATE_WEIGHT", 0)
    rehearsed = trainer.adapter(preset.changed({"recipe": {"rehearsal_rows": 640}}), 0)
    after = Learner.of(preset, rehearsed).answer(questions).log_odds
    assert after == pytest.approx([(before[0] + 4) / 2, before[1]], abs=0.3)


def test_a_detector_that_an_experiment_rehearsed_is_not_trained_again(in_tiny, monkeypatch):
    preset = load_preset(["tiny.json"]).changed({"recipe": {"rehearsal_rows": 32}})
    rows = examples("妙" * 12, 8, 8)
    trainer, questions = Trainer(Material({"news": rows}), in_tiny), [row.whole for row in rows]
    scored = run_trial(trainer, {"news": questions}, preset, 1)["news.log_odds"]
    monkeypatch.setattr("rdvi.training.loop.fit", lambda *_, **__: pytest.fail("trained again"))
    kept = Learner.of(preset, trainer.adapter(preset, 1))
    assert kept.answer(questions).log_odds == pytest.approx(scored)


def test_english_sets_are_split_by_thread_and_multipico_is_never_trained_on(tmp_path):
    for folder in ("figlang", "isarcasm", "multipico"):
        (tmp_path / folder).mkdir()
    labels = ("SARCASM", "NOT_SARCASM")
    replies = [
        {"label": labels[n % 2], "response": f"reply {n}", "context": [f"post {n // 4}", "parent"]}
        for n in range(400)
    ]
    (tmp_path / "figlang/reddit_training.jsonl").write_text("\n".join(map(json.dumps, replies)))
    tweets = [f'{n},"a tweet,\nnumber {n}",{n % 2}' for n in range(100)]
    (tmp_path / "isarcasm/train.En.csv").write_text("\n".join([",tweet,sarcastic", *tweets]))
    votes = [{"text": "reply", "context": "post", "label": n} for n in (0, 1)]
    (tmp_path / "multipico/dev_en.jsonl").write_text("\n".join(map(json.dumps, votes)))
    train, dev = (load_sets(tmp_path, split, "en") for split in ("train", "dev"))
    assert (list(train), list(dev)) == (["reddit", "isarcasm"], ["reddit", "isarcasm", "multipico"])
    assert [len(train[name]) + len(dev[name]) for name in train] == [400, 100]
    assert not {row.thread[0] for row in train["reddit"]} & {row.thread[0] for row in dev["reddit"]}
    assert dev["reddit"][0].comment.context == "parent"


def test_a_split_by_story_shares_no_story_and_loses_no_row():
    rows = [Row(Comment(id=n, text="好", context=f"标题{n % 40}"), n % 3 == 0) for n in range(400)]
    train, dev = split_by_story({"a": rows[:300]}, {"a": rows[300:]})
    stories = [{row.comment.context for row in side["a"]} for side in (train, dev)]
    assert all(stories)
    assert not stories[0] & stories[1]
    assert len(train["a"]) + len(dev["a"]) == 400


def train_line(checkpoint, breaks_at=None, **options):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(4, 1))
    taken = []

    def loss_of(step):
        if step == breaks_at:
            raise InterruptedError
        taken.append(step)
        return (model(torch.ones(4, device=model[1].weight.device)).float() - 3).square().sum()

    if options.pop("stops", False):
        # The score is best at a point that training passes on its way.
        options["stopping"] = loop.EarlyStopping(lambda: -abs(model[1].weight.sum().item()), 2, 9)
    steps = loop.fit(
        model, range(60), loss_of, learning_rate=0.01, checkpoint=checkpoint, **options
    )
    return model[1].weight.tolist(), steps, len(taken)


@pytest.mark.parametrize("options", [{}, {"averaging": True}, {"stops": True}])
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path, monkeypatch, options):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "_SAVING_SHARE", float("inf"))
    with pytest.raises(InterruptedError):
        train_line(tmp_path / "broken", breaks_at=25, **options)
    weights, steps, taken = train_line(tmp_path / "unbroken", **options)
    assert train_line(tmp_path / "broken", **options) == (weights, steps, taken - 25)
    if "stops" in options:
        assert 0 < steps == taken - 18 < 42
        assert abs(sum(weights[0])) < 0.05
