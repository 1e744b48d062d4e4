"""The paper's prompt: text, context, knowledge and a mask.

Context and knowledge each attend only to themselves, at positions of their own, while the text
attends to everything. Their keys and values therefore depend on nothing else, and can be reused.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from rdvi.models.blocks import Block
from rdvi.models.manifest import Slot, Template
from rdvi.models.tokens import Vocabulary
from rdvi.words import simplify


class Question(NamedTuple):
    """What the detector is asked about."""

    text: str
    context: str = ""
    knowledge: tuple[str, ...] = ()


class Prompt(NamedTuple):
    text: Block
    background: tuple[Block, ...]
    truncated: bool
    # How many characters of each segment fit.
    knowledge_chars: tuple[int, ...]


class Prompter:
    """Fills a template with token ids. No user's text is ever parsed as a template."""

    def __init__(self, template: Template, vocabulary: Vocabulary) -> None:
        self._template = template
        self._vocabulary = vocabulary
        self._words = {
            words: vocabulary.encode(words, slot.length)[0]
            for slot in (template.text, template.context, template.knowledge)
            for words in (slot.before, slot.after)
        }
        self._background = lru_cache(maxsize=4096)(self._background_block)

    def fill(self, question: Question) -> Prompt:
        vocabulary, template = self._vocabulary, self._template
        text = simplify(question.text)
        ids, chars = self._fit(template.text, text, [vocabulary.start], [vocabulary.mask])
        truncated = chars < len(text)
        background = []
        if context := simplify(question.context):
            block, chars = self._background(template.context, context)
            background.append(block)
            truncated |= chars < len(context)
        knowledge = [self._background(template.knowledge, part) for part in question.knowledge]
        return Prompt(
            text=Block(ids, template.text.first_position, read_at=len(ids) - 2),
            background=(*background, *(block for block, _ in knowledge)),
            truncated=truncated,
            knowledge_chars=tuple(chars for _, chars in knowledge),
        )

    def _background_block(self, slot: Slot, content: str) -> tuple[Block, int]:
        ids, chars = self._fit(slot, content, [], [])
        return Block(ids, slot.first_position, token_type=1), chars

    def _fit(
        self, slot: Slot, content: str, opening: Sequence[int], closing: Sequence[int]
    ) -> tuple[tuple[int, ...], int]:
        """Only the content is ever cut, so the mask always stays."""
        before = (*opening, *self._words[slot.before])
        after = (*self._words[slot.after], *closing, self._vocabulary.end)
        ids, chars = self._vocabulary.encode(content, slot.length - len(before) - len(after))
        return (*before, *ids, *after), chars
