"""Real base models and data sets, small enough to train on in seconds."""

import json
import random
import shlex
from contextlib import redirect_stdout
from io import BytesIO, TextIOWrapper

import torch
from structlog.testing import capture_logs
from tokenizers import ByteLevelBPETokenizer
from transformers import (
    AutoModelForMaskedLM,
    BertConfig,
    BertTokenizer,
    RobertaConfig,
)

from scripts.worker import EXAMPLES
from workers.cli import app

NOTES = EXAMPLES / "notes.jsonl"
_SIZES = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}
# Laid over a language's preset.
RECIPE = {
    "base": "base",
    "recipe": {
        "layers": [0, 1],
        "heads": None,
        "neurons": None,
        "lora_rank": 4,
        "pretraining_epochs": 0,
        "epochs": 3,
        "batch_size": 8,
        "learning_rate": 0.01,
        "rehearsal_rows": 0,
    },
    "distillation": None,
}


def rdvi(command):
    """In this process, where torch is already imported. Returns each JSON value printed."""
    with capture_logs(), redirect_stdout(TextIOWrapper(BytesIO(), write_through=True)) as out:
        app(shlex.split(command))
    printed = out.buffer.getvalue()
    if command.startswith("label"):
        return [json.loads(line) for line in printed.splitlines()]
    return json.loads(printed or "null")


def bert(folder):
    characters = sorted(set(NOTES.read_text() + "是否对不反讽新闻知识：妙差甲乙丙丁"))
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters]
    BertTokenizer({word: index for index, word in enumerate(words)}).save_pretrained(folder)
    _save(BertConfig(vocab_size=len(words), num_hidden_layers=2, **_SIZES), folder)


def roberta(folder):
    tokenizer = ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    words = [" Yes No yes no Sure Right super mies"] * 2
    tokenizer.train_from_iterator(words, show_progress=False, special_tokens=special)
    sizes = {"max_position_embeddings": 514, "type_vocab_size": 1, **_SIZES}
    _save(
        RobertaConfig(vocab_size=tokenizer.get_vocab_size(), num_hidden_layers=2, **sizes), folder
    )
    tokenizer.save(str(folder / "tokenizer.json"))


def _save(config, folder):
    torch.manual_seed(0)
    AutoModelForMaskedLM.from_config(config).save_pretrained(folder)


def rows(size, ironic="妙", literal="差", seed=0):
    """One word gives the label away, among others that say nothing."""
    chance = random.Random(seed)
    for number in range(size):
        noise = "".join(chance.choices("甲乙丙丁", k=6))
        yield noise + (ironic if number % 2 else literal) * chance.randint(2, 6), number % 2


def tosarcasm(folder):
    (folder / "tosarcasm").mkdir(parents=True)
    for split, size in (("train", 160), ("dev", 40)):
        published = [
            {"text": text, "topic": f"美国上调关税{number // 2 % 20}", "label": str(label)}
            for number, (text, label) in enumerate(rows(size, seed=size))
        ]
        (folder / f"tosarcasm/{split}.json").write_text(json.dumps(published))
