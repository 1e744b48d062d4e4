"""SimCSE: a sentence under two draws of dropout is a pair, and its batch mates are negatives."""

import heapq
import random
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import losses, modules
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rdvi.errors import SetupError
from rdvi.models.blocks import Block
from rdvi.models.bundle import Bundle, checksums
from rdvi.models.manifest import Manifest, Ranker, digest
from rdvi.models.network import Network
from rdvi.models.tokens import Vocabulary
from rdvi.models.weights import BASE_FILES, fetch_base
from rdvi.segments import sentences
from rdvi.training.adapters import adapter_of, add_lora, check_layers
from rdvi.training.export import save_network
from rdvi.training.loop import batched, fit
from rdvi.training.presets import Preset

_MAX_TOKENS = 64
_MIN_SENTENCE_CHARS = 10
_DIMENSIONS = 256
_TEMPERATURE = 0.05
_LORA_RANK = 8


@dataclass(frozen=True)
class RankerRecipe:
    layers: tuple[int, ...]
    sentences: int
    batch_size: int
    learning_rate: float
    seed: int


def train_ranker(pages: Iterable[str], preset: Preset, recipe: RankerRecipe, out: Path) -> Bundle:
    """Write a bundle that holds a ranker, trained for one pass over a sample of sentences."""
    folder = fetch_base(preset.base)
    base = preset.base_model(checksums(folder, BASE_FILES))
    check_layers(folder, recipe.layers)
    vocabulary = Vocabulary(folder, base)
    chance = random.Random(recipe.seed)
    sample = sample_sentences(pages, recipe.sentences, chance)
    if len(sample) < 2:
        raise SetupError("The pages hold too few sentences to train on.")
    # Batches of one length need no padding, and length is no clue to a sentence's pair.
    blocks = sorted(vocabulary.sentences(sample, _MAX_TOKENS), key=_length)
    batches = batched(blocks, recipe.batch_size)
    chance.shuffle(batches)

    torch.manual_seed(recipe.seed)
    encoder = modules.Transformer(str(folder))
    bert = encoder.auto_model
    bert.encoder.layer = torch.nn.ModuleList(bert.encoder.layer[index] for index in recipe.layers)
    bert.config.num_hidden_layers, bert.pooler = len(recipe.layers), None
    add_lora(bert, _LORA_RANK)
    network = Network("ranker", bert, _DIMENSIONS)
    # Linear, so the served network can project each token and take the mean afterwards.
    projection = modules.Dense(network.width, _DIMENSIONS, activation_function=torch.nn.Identity())
    projection.add_module("linear", network.head.get_submodule("output"))
    torch.nn.init.orthogonal_(projection.linear.weight)
    model = SentenceTransformer(modules=[encoder, modules.Pooling(network.width), projection])
    contrast = losses.MultipleNegativesRankingLoss(model, scale=1 / _TEMPERATURE)

    def loss_of(batch: Sequence[Block]) -> Tensor:
        ids = pad_sequence([torch.tensor(block.ids) for block in batch], batch_first=True)
        real = torch.arange(ids.shape[1]) < torch.tensor(list(map(_length, batch)))[:, None]
        view = {"input_ids": ids.to(model.device), "attention_mask": real.long().to(model.device)}
        loss: Tensor = contrast([dict(view), dict(view)], None)
        return loss

    checkpoint = out / f"checkpoint-{digest(repr((recipe, base)), *sample)}.pt"
    fit(model, batches, loss_of, learning_rate=recipe.learning_rate, checkpoint=checkpoint)
    ranker = Ranker(
        layers=recipe.layers,
        sha256=save_network("ranker", folder, recipe.layers, adapter_of(network), out),
        training={**asdict(recipe), "layers": list(recipe.layers), "sentences": len(sample)},
        max_tokens=_MAX_TOKENS,
    )
    manifest = Manifest(
        language=preset.language, base=base, retrieval=preset.retrieval, ranker=ranker
    )
    bundle = Bundle(out, manifest).save()
    checkpoint.unlink(missing_ok=True)
    return bundle


def _length(block: Block) -> int:
    return len(block.ids)


def sample_sentences(pages: Iterable[str], count: int, chance: random.Random) -> list[str]:
    """Distinct sentences, drawn evenly from a dump of any size in bounded memory."""
    found = (
        page[start:end]
        for page in pages
        for start, end in sentences(page)
        if end - start >= _MIN_SENTENCE_CHARS
    )
    return list(dict.fromkeys(heapq.nsmallest(count, found, key=lambda _: chance.random())))
