"""The real commands, on a base model small enough to train in seconds."""

import json
import random

import pytest
import torch
from structlog.testing import capture_logs
from transformers import BertConfig, BertForMaskedLM, BertTokenizer

from rdvi.models.bundle import Bundle
from rdvi.prompt import Question
from rdvi.training import loop
from rdvi.training.detector import Example, draw_epoch
from rdvi.training.languages import load_preset
from scripts.worker import EXAMPLES
from workers.cli import app

NOTES = EXAMPLES / "notes.jsonl"


def tiny_base(folder):
    characters = sorted(set(NOTES.read_text() + "是否反讽新闻知识：妙差"))
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters]
    BertTokenizer({word: index for index, word in enumerate(words)}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}
    BertForMaskedLM(
        BertConfig(vocab_size=len(words), num_hidden_layers=2, **sizes)
    ).save_pretrained(folder)


def test_a_bundle_is_trained_scored_and_served(tmp_path, monkeypatch, capsys):
    def rdvi(command):
        with capture_logs():
            app(command.split())
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RDVI_CACHE", "cache")
    tiny_base(tmp_path / "base")
    preset = load_preset("zh").model_copy(update={"base": "base"})
    (tmp_path / "tiny.json").write_text(preset.model_dump_json())
    (tmp_path / "data/tosarcasm").mkdir(parents=True)
    chance = random.Random(0)
    for split, size in (("train", 160), ("dev", 40)):
        rows = [
            {
                "text": "差妙"[n % 2] * chance.randint(2, 6),
                "topic": "美国上调关税",
                "label": str(n % 2),
            }
            for n in range(size)
        ]
        (tmp_path / f"data/tosarcasm/{split}.json").write_text(json.dumps(rows))

    rdvi(f"train ranker {NOTES} --out ranker --preset tiny.json --batch-size 4")
    rdvi(f"wiki import {NOTES} --lang zh --store wiki.db --model ranker")
    trained = rdvi(
        "train detector --data data --wiki wiki.db --ranker ranker --out both --preset tiny.json "
        "--layers 2 --epochs 4 --batch-size 8 --learning-rate 0.01"
    )
    scores = json.loads(rdvi("evaluate --data data --wiki wiki.db --model both"))
    assert scores == json.loads(trained)
    assert scores["model"] == Bundle.open(tmp_path / "both").name
    assert scores["tosarcasm"]["auc"] > 0.95
    assert scores["tosarcasm"]["false_positive_rate"] <= 0.15
    assert b"site-packages" not in (tmp_path / "both/detector.onnx").read_bytes()


def test_classes_weigh_the_same_within_each_set_and_inputs_are_sometimes_dropped():
    def examples(name, ironic, literal):
        whole, alone = Question(name, "headline", ("segment",)), Question(name, "", ("other",))
        return [Example(whole, alone, n < ironic) for n in range(ironic + literal)]

    sets = {"a": examples("a", 700, 300), "b": examples("b", 100, 5000)}
    drawn = draw_epoch(sets, random.Random(0))
    for name in sets:
        rows = [row for row in drawn if row.question.text == name]
        assert sum(row.weight * (1 if row.ironic else -1) for row in rows) == pytest.approx(
            0, abs=1e-6
        )
    assert len({(bool(row.question.context), bool(row.question.knowledge)) for row in drawn}) == 4


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    def train(checkpoint, breaks_at=None):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(4, 1))
        taken = []

        def loss_of(step):
            if step == breaks_at:
                raise InterruptedError
            taken.append(step)
            return (model(torch.ones(4, device=model[1].weight.device)).float() - 3).square().sum()

        loop.fit(model, range(150), loss_of, learning_rate=0.01, checkpoint=tmp_path / checkpoint)
        return model[1].weight.tolist(), len(taken)

    with pytest.raises(InterruptedError):
        train("broken", breaks_at=120)
    assert train("broken") == (train("unbroken")[0], 50)
