"""The paper's prompt: text, context, knowledge and a mask.

In the served layout, context, knowledge and the template's words each attend only to themselves,
while the text and its mask attend to everything. Their keys and values therefore depend on nothing
else, and can be reused. In the paper's own layout, all of it is one sequence.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rdvi.models.blocks import Block
from rdvi.models.manifest import Slot, Template
from rdvi.models.tokens import Vocabulary

# Headlines and segments come again and again, so the blocks of so many are kept.
# They go in a plain dict, since Triton's environment has no cachetools.
_KEPT_BLOCKS = 1024
_KEPT_CHARS = 2000

# A text's block, and how many of its characters fit.
_Blocks = dict[str, tuple[Block, int]]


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


class _Setting(NamedTuple):
    """What the comments on one story share."""

    blocks: tuple[Block, ...]
    truncated: bool
    knowledge_chars: tuple[int, ...]


class Prompter:
    """Fills a template with token ids. No user's text is ever parsed as a template."""

    def __init__(self, template: Template, vocabulary: Vocabulary) -> None:
        self._template = template
        self._vocabulary = vocabulary
        self._around = {
            slot: [ids for ids, _ in vocabulary.encode([slot.before, slot.after], slot.length)]
            for slot in (template.text, template.context, template.knowledge)
        }
        self._kept: dict[tuple[Slot, int], _Blocks] = defaultdict(dict)
        before, after = self._around[template.text]
        masked = template.read == "mask"
        self._opening = (vocabulary.start, *before)
        self._closing = (*after, *[vocabulary.mask] * masked, vocabulary.end)
        self._position = vocabulary.first_position + template.text.first_position
        self._cue = Block((*self._opening, *after, vocabulary.end), self._position)
        self._read_token = vocabulary.mask if masked else vocabulary.start

    def fill(self, questions: Sequence[Question]) -> list[Prompt]:
        template, opening, closing = self._template, self._opening, self._closing
        one_sequence = template.attention == "full"
        # Only the content is ever cut, so the mask always stays.
        room = template.text.length - len(opening) - len(closing) - one_sequence
        texts = self._vocabulary.encode([question.text for question in questions], room)
        settings = self._settings(questions, one_sequence)
        prompts = []
        for (text, context, knowledge), (ids, chars) in zip(questions, texts, strict=True):
            blocks, truncated, knowledge_chars = settings[context, knowledge]
            truncated |= chars < len(text)
            prompts.append(Prompt(*self._laid_out(ids, blocks), truncated, knowledge_chars))
        return prompts

    def _laid_out(
        self, ids: list[int], blocks: tuple[Block, ...]
    ) -> tuple[Block, tuple[Block, ...]]:
        """The text's block, and the others that it attends to."""
        template, opening = self._template, self._opening
        if template.attention == "lean":
            text = Block((*ids, self._read_token), self._position + len(opening), None, len(ids))
            return text, (self._cue, *blocks)
        typed_from = None
        if template.attention == "full" and blocks:
            ids.append(self._vocabulary.end)
            typed_from = len(opening) + len(ids) if self._vocabulary.has_token_types else None
            ids += [token for block in blocks for token in block.ids][:-1]
            blocks = ()
        tokens = (*opening, *ids, *self._closing)
        read_at = len(tokens) - 2 if template.read == "mask" else 0
        return Block(tokens, self._position, typed_from, read_at), blocks

    def _settings(
        self, questions: Sequence[Question], one_sequence: bool
    ) -> dict[tuple[str, tuple[str, ...]], _Setting]:
        template = self._template
        wanted = {(question.context, question.knowledge) for question in questions}
        contexts = self._blocks(template.context, {context for context, _ in wanted if context}, 1)
        # In one sequence the segments share their slot's length. Apart, each has all of it.
        shares = {knowledge: len(knowledge) if one_sequence else 1 for _, knowledge in wanted}
        segments = {
            share: self._blocks(
                template.knowledge, {s for k in shares if shares[k] == share for s in k}, share
            )
            for share in set(shares.values()) - {0}
        }
        settings = {}
        for context, knowledge in wanted:
            first = [contexts[context]] if context else []
            rest = [segments[shares[knowledge]][segment] for segment in knowledge]
            settings[context, knowledge] = _Setting(
                tuple(block for block, _ in first + rest),
                any(chars < len(context) for _, chars in first),
                tuple(chars for _, chars in rest),
            )
        return settings

    def _blocks(self, slot: Slot, contents: set[str], share: int) -> _Blocks:
        kept = self._kept[slot, share]
        found = {text: block for text in contents if (block := kept.get(text))}
        if missing := list(contents - found.keys()):
            found |= self._encoded(slot, missing, share)
            if len(kept) > _KEPT_BLOCKS:
                kept.clear()
            kept |= {text: found[text] for text in missing if len(text) <= _KEPT_CHARS}
        return found

    def _encoded(self, slot: Slot, texts: Sequence[str], share: int) -> _Blocks:
        vocabulary, (before, after) = self._vocabulary, self._around[slot]
        room = slot.length // share - len(before) - len(after) - 1
        position = vocabulary.first_position + slot.first_position
        typed_from = 0 if vocabulary.has_token_types else None
        return {
            text: (Block((*before, *ids, *after, vocabulary.end), position, typed_from), chars)
            for text, (ids, chars) in zip(texts, vocabulary.encode(texts, room), strict=True)
        }
