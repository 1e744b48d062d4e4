"""Text as token ids, for BERT and for RoBERTa."""

from collections.abc import Sequence
from pathlib import Path

import orjson
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers

from rdvi.errors import SetupError
from rdvi.models.blocks import Block
from rdvi.models.manifest import Base
from rdvi.words import simplify

# Far more than real text averages. It bounds the work that one long comment can cause.
_MAX_CHARS_PER_TOKEN = 16
_SPECIAL_TOKENS = {"bert": ("[CLS]", "[SEP]", "[MASK]"), "roberta": ("<s>", "</s>", "<mask>")}


class Vocabulary:
    def __init__(self, folder: Path, base: Base) -> None:
        config = orjson.loads((folder / "config.json").read_bytes())
        if (family := config.get("model_type")) not in _SPECIAL_TOKENS:
            raise SetupError(f"{base.name} is a {family} model. It has to be BERT or RoBERTa.")
        self._tokenizer = tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        # Otherwise a "[MASK]" that a user typed would become the prompt's mask.
        tokenizer.encode_special_tokens = True
        tokenizer.normalizer = normalizers.Sequence(
            [
                *(normalizers.Replace(old, new) for old, new in base.replacements.items()),
                *(normalizers.Replace(Regex(old), new) for old, new in base.patterns.items()),
                *([normalizers.Lowercase()] if base.lowercase else []),
                *([tokenizer.normalizer] if tokenizer.normalizer else []),
            ]
        )
        special = {token.content: id for id, token in tokenizer.get_added_tokens_decoder().items()}
        self.start, self.end, self.mask = (int(special[name]) for name in _SPECIAL_TOKENS[family])
        self.has_token_types: bool = config["type_vocab_size"] > 1
        self.first_position = 0
        if family == "roberta":
            self.first_position = config["pad_token_id"] + 1
            # A word's token includes the space before it, and slots are encoded apart.
            tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)

    def word_id(self, word: str) -> int:
        encoding = self._tokenizer.encode(word, add_special_tokens=False)
        if len(encoding) != 1 or encoding.tokens == ["[UNK]"]:
            raise SetupError(f"{word!r} is not a single token of the base model.")
        return int(encoding.ids[0])

    def encode(self, texts: Sequence[str], max_tokens: int) -> list[tuple[list[int], int]]:
        """The first tokens of each text, and how many of its characters they cover."""
        heads = [simplify(text[: max_tokens * _MAX_CHARS_PER_TOKEN]) for text in texts]
        encodings = self._tokenizer.encode_batch_fast(heads, add_special_tokens=False)
        return [
            (ids, len(head)) if len(ids := each.ids) <= max_tokens else self._cut(head, max_tokens)
            for head, each in zip(heads, encodings, strict=True)
        ]

    def _cut(self, text: str, max_tokens: int) -> tuple[list[int], int]:
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        return encoding.ids[:max_tokens], encoding.offsets[max_tokens - 1][1]

    def sentences(self, texts: Sequence[str], max_tokens: int) -> list[Block]:
        """What the ranker reads."""
        return [
            Block((self.start, *ids, self.end), self.first_position)
            for ids, _ in self.encode(texts, max_tokens - 2)
        ]
