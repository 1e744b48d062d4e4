"""Masked-word training on the comments themselves, which needs no labels."""

import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear

from rdvi.models.attention import to_device
from rdvi.models.blocks import Block, pack
from rdvi.models.weights import WORD_BIAS, merged_weights
from rdvi.prompt import Question
from rdvi.training import loop
from rdvi.training.learner import Learner

_MAX_TOKENS = 128
_BATCH_SIZE = 128
_CHOSEN_SHARE = 0.2
# Of the chosen tokens. The others stay, so that the model also attends to words that it can see.
_HIDDEN_SHARE = 0.85


def pretrain(
    learner: Learner,
    comments: Sequence[Question],
    epochs: int,
    learning_rate: float,
    checkpoint: Path,
) -> None:
    network, vocabulary = learner.network, learner.vocabulary
    texts = dict.fromkeys(text for each in comments for text in (each.text, each.context) if text)
    blocks = vocabulary.sentences(list(texts), _MAX_TOKENS)
    chance = random.Random(0)
    drawn = [block for _ in range(epochs) for block in chance.sample(blocks, len(blocks))]
    bias = merged_weights(learner.folder, (), {}, [WORD_BIAS])[WORD_BIAS]
    word_bias = torch.from_numpy(bias).to(loop.device())

    def loss_of(batch: Sequence[Block]) -> Tensor:
        packed = pack(batch)
        draws = torch.rand(len(packed.ids)).numpy()
        draws[np.isin(packed.ids, (vocabulary.start, vocabulary.end))] = 1
        chosen = np.flatnonzero(draws <= max(_CHOSEN_SHARE, draws.min()))
        ids = np.where(draws < _CHOSEN_SHARE * _HIDDEN_SHARE, vocabulary.mask, packed.ids)
        at, words = to_device([chosen, packed.ids[chosen]], word_bias.device)
        states = network.run(packed._replace(ids=ids), every_token=True)[0].index_select(0, at)
        embeddings = network.bert.embeddings.word_embeddings.weight
        return cross_entropy(linear(network.head[:-1](states), embeddings, word_bias), words)

    batches = loop.batched(drawn, _BATCH_SIZE)
    loop.fit(network, batches, loss_of, learning_rate=learning_rate, checkpoint=checkpoint)
