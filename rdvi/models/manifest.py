"""What a bundle's `manifest.json` says."""

import hashlib
from typing import Final, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

# Format 2 adds fields, whose defaults are what format 1 meant. Format 3 adds `lean` attention.
FORMAT_VERSION: Final = 3

RankingMethod = Literal["combined", "simcse", "bm25"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Base(Section):
    """The pretrained model under the adapters, and how text is spelled for its vocabulary."""

    name: str
    sha256: dict[str, str]
    lowercase: bool = False
    replacements: dict[str, str] = {}
    # Regular expressions, which are applied in order after the replacements.
    patterns: dict[str, str] = {}


class Retrieval(Section):
    """How the knowledge that the detector was trained on was chosen."""

    ranking: RankingMethod = "combined"
    names_from: Literal["both", "comment", "context"] = "both"
    top_k: int = Field(default=1, ge=0)
    window: int = Field(default=3, ge=1)
    max_chars: int = 180
    # The BM25 score that a sentence needs, on nouns other than its page's name, to be on topic.
    min_overlap: float = 0.0
    # The same for a page that no name leads to, which only a search has found.
    min_search_overlap: float = 0.0
    # The cosine that it needs as well, unless the ranking is BM25 alone.
    min_similarity: float = -1.0


class Slot(Section):
    """The words around a slot's content, and the positions that belong to the slot."""

    before: str = ""
    after: str = ""
    first_position: int
    length: int


class Template(Section):
    """The paper's slots. The mask follows the words after the text."""

    text: Slot
    context: Slot
    knowledge: Slot
    # With `full`, the slots form one sequence as in the paper, and nothing can be reused.
    # With `lean`, the words around the text are a block too, so a comment adds only its mask.
    attention: Literal["blocks", "full", "lean"] = "blocks"
    # With `start` there is no mask, and a classification head reads the first token.
    read: Literal["mask", "start"] = "mask"


class LabelWords(Section):
    ironic: tuple[str, ...] = Field(min_length=1)
    literal: tuple[str, ...] = Field(min_length=1)


class Calibration(Section):
    """Platt scaling of the verbalizer's log-odds, for a feed that is `base_rate` ironic."""

    slope: float = 1.0
    intercept: float = 0.0
    base_rate: float = 0.5


class Adapter(Section):
    """One network: which of the base model's layers it keeps, and the files that adapt them."""

    layers: tuple[int, ...] = Field(min_length=1)
    sha256: dict[str, str]
    training: dict[str, JsonValue]


class Ranker(Adapter):
    max_tokens: int


class Detector(Adapter):
    template: Template
    verbalizer: LabelWords
    calibration: Calibration = Calibration()
    threshold: float = 0.5
    scores: dict[str, dict[str, float]] = {}


class Manifest(Section):
    format_version: Literal[1, 2, 3] = FORMAT_VERSION
    language: str
    base: Base
    retrieval: Retrieval = Retrieval()
    ranker: Ranker
    # Absent between `rdvi train ranker` and `rdvi train detector`.
    detector: Detector | None = None


def digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:12]
