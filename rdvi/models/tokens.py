"""Text as token ids."""

from pathlib import Path

from tokenizers import Tokenizer, normalizers

from rdvi.errors import SetupError
from rdvi.models.blocks import Block
from rdvi.models.manifest import Base
from rdvi.words import simplify

# Far more than real text averages. It bounds the work that one long comment can cause.
_MAX_CHARS_PER_TOKEN = 16


class Vocabulary:
    def __init__(self, folder: Path, base: Base) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        # Otherwise a "[MASK]" that a user typed would become the prompt's mask.
        self._tokenizer.encode_special_tokens = True
        steps = [normalizers.Replace(old, new) for old, new in base.replacements.items()]
        lowercase = [normalizers.Lowercase()] if base.lowercase else []
        self._tokenizer.normalizer = normalizers.Sequence(
            [*steps, *lowercase, self._tokenizer.normalizer]
        )
        self.start, self.end, self.mask = map(self.word_id, ("[CLS]", "[SEP]", "[MASK]"))

    def word_id(self, word: str) -> int:
        found: int | None = self._tokenizer.token_to_id(word)
        if found is None:
            raise SetupError(f"{word!r} is not a single token of the base model.")
        return found

    def encode(self, text: str, max_tokens: int) -> tuple[list[int], int]:
        """The first tokens of a text, and how many of its characters they cover."""
        head = text[: max_tokens * _MAX_CHARS_PER_TOKEN]
        encoding = self._tokenizer.encode(head, add_special_tokens=False)
        if len(encoding) <= max_tokens:
            return encoding.ids, len(head)
        return encoding.ids[:max_tokens], encoding.offsets[max_tokens - 1][1]

    def sentence(self, text: str, max_tokens: int) -> Block:
        """What the ranker reads."""
        ids, _ = self.encode(simplify(text[: max_tokens * _MAX_CHARS_PER_TOKEN]), max_tokens - 2)
        return Block((self.start, *ids, self.end))
