"""Training the prompt model on exactly what the serving pipeline would give it."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from transformers import BertForMaskedLM

from rdvi.models.blocks import pack
from rdvi.models.bundle import Bundle
from rdvi.models.manifest import Detector, LabelWords, digest
from rdvi.models.network import Network
from rdvi.models.tokens import Vocabulary
from rdvi.models.weights import verified_base
from rdvi.prompt import Prompt, Prompter, Question
from rdvi.training.adapters import adapt, save_network
from rdvi.training.languages import LanguagePreset
from rdvi.training.loop import fit

# Both go missing in use: a story arrives late, a wiki is down or switched off.
_DROP_CONTEXT = 0.15
_DROP_KNOWLEDGE = 0.3
_ROWS_PER_CLASS = 2000


@dataclass(frozen=True)
class DetectorRecipe:
    layers: tuple[int, ...]
    epochs: int
    batch_size: int
    learning_rate: float
    lora_rank: int
    seed: int


class Example(NamedTuple):
    """A row as the pipeline puts it, with its context and, retrieved afresh, without."""

    whole: Question
    without_context: Question
    ironic: bool


class Drawn(NamedTuple):
    question: Question
    ironic: bool
    weight: float


def train_detector(
    ranker: Bundle,
    sets: Mapping[str, Sequence[Example]],
    preset: LanguagePreset,
    recipe: DetectorRecipe,
    out: Path,
) -> Detector:
    """Write the detector's files to `out`, and return its part of the manifest."""
    base = verified_base(ranker)
    vocabulary = Vocabulary(base, ranker.manifest.base)
    prompter = Prompter(preset.template, vocabulary)
    chance = random.Random(recipe.seed)
    drawn = [row for _ in range(recipe.epochs) for row in draw_epoch(sets, chance)]
    size = recipe.batch_size
    batches = [drawn[start : start + size] for start in range(0, len(drawn), size)]
    torch.manual_seed(recipe.seed)
    network = _untrained(base, vocabulary, preset.verbalizer, recipe)

    def loss_of(batch: list[Drawn]) -> Tensor:
        logits = _logits(network, [prompter.fill(row.question) for row in batch]).float()
        ironic, literal = logits.tensor_split([len(preset.verbalizer.ironic)], dim=1)
        return binary_cross_entropy_with_logits(
            ironic.logsumexp(1) - literal.logsumexp(1),
            logits.new_tensor([row.ironic for row in batch]),
            weight=logits.new_tensor([row.weight for row in batch]),
        )

    checkpoint = out / f"checkpoint-{digest(repr((recipe, preset, drawn)))}.pt"
    fit(network, batches, loss_of, learning_rate=recipe.learning_rate, checkpoint=checkpoint)
    detector = Detector(
        layers=recipe.layers,
        sha256=save_network(network, out),
        training={
            **asdict(recipe),
            "layers": list(recipe.layers),
            "rows": {name: len(rows) for name, rows in sets.items()},
        },
        template=preset.template,
        verbalizer=preset.verbalizer,
    )
    checkpoint.unlink(missing_ok=True)
    return detector


def draw_epoch(sets: Mapping[str, Sequence[Example]], chance: random.Random) -> list[Drawn]:
    """Within each set both classes weigh the same, so a row's source says nothing of its label.

    A very large class is sampled anew for each epoch, which costs less than weighting it down.
    """
    drawn = [row for rows in sets.values() for row in _draw_set(rows, chance)]
    chance.shuffle(drawn)
    return drawn


def _draw_set(rows: Sequence[Example], chance: random.Random) -> Iterator[Drawn]:
    classes = [[row for row in rows if row.ironic == ironic] for ironic in (False, True)]
    samples = [chance.sample(each, min(len(each), _ROWS_PER_CLASS)) for each in classes]
    for sample in samples:
        weight = sum(map(len, samples)) / (2 * len(sample))
        for row in sample:
            question = row.without_context if chance.random() < _DROP_CONTEXT else row.whole
            if chance.random() < _DROP_KNOWLEDGE:
                question = question._replace(knowledge=())
            yield Drawn(question, row.ironic, weight)


def _untrained(
    base: Path, vocabulary: Vocabulary, words: LabelWords, recipe: DetectorRecipe
) -> Network:
    """The head starts as BERT's own masked-word head, cut down to the label words."""
    pretrained = BertForMaskedLM.from_pretrained(base)
    adapt(pretrained.bert, recipe.layers, recipe.lora_rank)
    ids = [vocabulary.word_id(word) for word in (*words.ironic, *words.literal)]
    network = Network("detector", pretrained.bert, len(ids))
    predictions = pretrained.cls.predictions
    output = {
        "output.weight": predictions.decoder.weight[ids],
        "output.bias": torch.zeros(len(ids)),
    }
    network.head.load_state_dict(predictions.transform.state_dict() | output)
    return network


def _logits(network: Network, prompts: Sequence[Prompt]) -> Tensor:
    """The two passes of serving, with gradients flowing back through the first."""
    background = [block for prompt in prompts for block in prompt.background]
    memory = network.run(pack(background))[1] if background else None
    ends = list(accumulate(sum(len(block.ids) for block in each.background) for each in prompts))
    rows = [range(start, end) for start, end in pairwise([0, *ends])]
    return network.run(pack([prompt.text for prompt in prompts], rows), memory)[0]
