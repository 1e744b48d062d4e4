"""A detector in training: its network, with the prompt through which it sees questions."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from rdvi.models.blocks import NO_ROWS, pack
from rdvi.models.manifest import Base, LabelWords, Template
from rdvi.models.tokens import Vocabulary
from rdvi.models.weights import Tensors, fetch_base, merged_weights
from rdvi.prompt import Prompter, Question
from rdvi.training import loop
from rdvi.training.adapters import adapter_of, trainable
from rdvi.training.examples import Drawn
from rdvi.training.presets import Preset

WORD_EMBEDDINGS = "bert.embeddings.word_embeddings.weight"


class Answers(NamedTuple):
    log_odds: NDArray[np.float32]
    # What the head reads.
    states: NDArray[np.float16]


class Learner:
    def __init__(
        self,
        folder: Path,
        base: Base,
        template: Template,
        words: LabelWords,
        layers: Sequence[int],
        adapter: Tensors,
        rank: int | None,
    ) -> None:
        loop.keep_to_cpu_quota()
        self.folder = folder
        self.vocabulary = Vocabulary(folder, base)
        self.prompter = Prompter(template, self.vocabulary)
        self._ironic_words = len(words.ironic)
        self._start = {**adapter}
        if "head.output.weight" not in adapter:
            self._start |= self._new_output(template, words)
        self.network = trainable(folder, layers, self._start, rank).to(loop.device())

    @classmethod
    def of(cls, preset: Preset, adapter: Tensors) -> Self:
        folder, recipe = fetch_base(preset.base), preset.recipe
        prompt = preset.template, preset.verbalizer
        return cls(folder, preset.base_model({}), *prompt, recipe.layers, adapter, recipe.lora_rank)

    def _new_output(self, template: Template, words: LabelWords) -> Tensors:
        """At a mask, it starts as the base model's own masked-word head, cut to the label words."""
        ids = [self.vocabulary.word_id(word) for word in (*words.ironic, *words.literal)]
        weight = merged_weights(self.folder, (), {}, [WORD_EMBEDDINGS])[WORD_EMBEDDINGS][ids]
        if template.read == "start":
            weight = (0.02 * torch.randn(weight.shape)).numpy()
        return {"head.output.weight": weight, "head.output.bias": np.zeros(len(ids), np.float32)}

    def adapter(self) -> dict[str, NDArray[Any]]:
        return adapter_of(self.network, self._start)

    def log_odds(self, questions: Sequence[Question]) -> Tensor:
        return self.log_odds_of(self.states(questions))

    def label_loss(self, batch: Sequence[Drawn]) -> Tensor:
        questions, *columns = zip(*batch, strict=True)
        odds = self.log_odds(questions)
        labels, weights = torch.tensor(columns).to(odds, non_blocking=True)
        return binary_cross_entropy_with_logits(odds, labels, weights)

    def teacher_loss(self, batch: Sequence[Drawn]) -> Tensor:
        questions, targets, _ = zip(*batch, strict=True)
        odds = self.log_odds(questions)
        return mse_loss(odds, torch.tensor(targets).to(odds, non_blocking=True))

    def without_dropout(self) -> Self:
        """There are too many variations to learn by heart, and noise would blur their targets."""
        for module in self.network.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0
        return self

    @torch.no_grad()
    def answer(self, questions: Sequence[Question], *, with_states: bool = False) -> Answers:
        self.network.eval()
        odds, states = [], []
        for batch in loop.batched(questions, 512 if loop.device() == "cuda" else 16):
            with loop.precision(self.network):
                read = self.states(batch)
                odds.append(self.log_odds_of(read))
            states.append(read.half() if with_states else read[:0].half())
        return Answers(torch.cat(odds).cpu().numpy(), torch.cat(states).cpu().numpy())

    def log_odds_of(self, states: Tensor) -> Tensor:
        logits: Tensor = self.network.head(states).float()
        ironic, literal = logits.tensor_split([self._ironic_words], dim=1)
        return ironic.logsumexp(1) - literal.logsumexp(1)

    def states(self, questions: Sequence[Question]) -> Tensor:
        """The two passes of serving, with gradients flowing back through the first."""
        prompts = self.prompter.fill(questions)
        blocks = list(dict.fromkeys(block for prompt in prompts for block in prompt.background))
        ends = accumulate(len(block.ids) for block in blocks)
        held = {b: np.arange(end - len(b.ids), end) for b, end in zip(blocks, ends, strict=True)}
        memory = self.network.run(pack(blocks))[1] if blocks else None
        rows = [np.concatenate([NO_ROWS, *map(held.__getitem__, p.background)]) for p in prompts]
        return self.network.run(pack([prompt.text for prompt in prompts], rows), memory)[0]
