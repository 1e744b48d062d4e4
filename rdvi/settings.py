"""The settings of a pipeline. Each is a flag, and a variable such as `RDVI_WIKI`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from rdvi.models.bundle import Bundle, open_bundles
from rdvi.models.manifest import RankingMethod

_POSITIVE = Parameter(validator=Number(gt=0))
Positive = Annotated[float, _POSITIVE]
Count = Annotated[int, _POSITIVE]
Seconds = Annotated[float, Parameter(validator=Number(gte=0))]
Switch = Annotated[bool, Parameter(negative=())]


@Parameter(name="*", group="Models")
@dataclass(frozen=True, kw_only=True)
class EngineSettings:
    model: tuple[Path, ...] = ()
    """A bundle to use in place of the shipped one of its language. Repeats."""
    device: str = "auto"
    """Where models run in this process: `auto`, `cpu`, or a GPU such as `cuda:0`."""
    memory_mb: Count = 512
    """The detector's memory for headlines and segments that it has already read."""


@dataclass(frozen=True, kw_only=True)
class ModelSettings(EngineSettings):
    lang: tuple[str, ...] = ()
    """Serve only this language. Repeats. By default each language loads when it is first needed."""

    def bundles(self) -> dict[str, Bundle]:
        return open_bundles(self.model, self.lang)


@Parameter(name="*", group="Triton")
@dataclass(frozen=True, kw_only=True)
class TritonSettings:
    triton: str | None = None
    """HOST:PORT of Triton's gRPC service. Without it the models run in this process."""
    triton_tls: Switch = False
    """Use TLS, as any of the next three settings also does."""
    triton_ca: Path | None = None
    """The authority that signed Triton's certificate."""
    triton_cert: Path | None = None
    """A client certificate, for mutual TLS."""
    triton_key: Path | None = None
    """That certificate's key."""


@Parameter(name="*", group="Knowledge")
@dataclass(frozen=True, kw_only=True)
class WikiSettings:
    wiki: tuple[str, ...] = ()
    """A store, a MediaWiki's URL, or `off`. Repeats, and earlier ones win."""
    wiki_contact: str | None = None
    """Your email address or website, which Wikipedia requires."""
    wiki_search: Switch = False
    """Let a live wiki see a comment's words as a search query. Otherwise it sees only names."""
    wiki_wait: Seconds | None = None
    """Seconds that labelling may wait for a live wiki: 3 in a worker or server, otherwise 60."""
    wiki_rate: Positive | None = None
    """Requests a minute to a live wiki, from all replicas. For Wikipedia it is 180."""
    replicas: Count = 1
    """How many processes share that rate."""
    own_pages: Path | None = None
    """Your own pages, as JSON Lines or CSV. They win over any wiki's, and edits apply at once."""
    ranking: RankingMethod | None = None
    """`combined`, `simcse` or `bm25`. This and the next three default to what the bundle says."""
    top_k: Annotated[int, Parameter(validator=Number(gte=1, lte=10))] | None = None
    """How many segments the model reads."""
    window: Annotated[int, Parameter(validator=Number(gte=1, lte=15))] | None = None
    """How many sentences make a segment."""
    min_overlap: Annotated[float, Parameter(validator=Number(gte=0))] | None = None
    """How much a sentence must share with a comment. Lower gives more evidence, and more noise."""

    @property
    def sources(self) -> list[str]:
        return [source for source in self.wiki if source.lower() != "off"]

    def retrieval(self) -> dict[str, object]:
        names = ("ranking", "top_k", "window", "min_overlap")
        return {name: value for name in names if (value := getattr(self, name)) is not None}
