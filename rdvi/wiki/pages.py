"""A page, and what every source of pages offers."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from rdvi.bm25 import Postings
from rdvi.models.answers import Vectors
from rdvi.segments import Span

# Wikipedia's longest articles are about half of this.
MAX_PAGE_CHARS = 500_000
SEARCH_HITS = 2


class Encoded(NamedTuple):
    """A page's sentences, with a vector for each."""

    spans: list[Span]
    vectors: Vectors
    # A store of format 1 has none.
    postings: Postings | None


@dataclass(frozen=True)
class Page:
    title: str
    url: str
    revision: int | None
    text: str = field(repr=False)
    encoded: Encoded | None = field(default=None, compare=False, repr=False)
    # The operator wrote it.
    own: bool = False


# The pages for each name or text that was asked about. One whose lookup failed is left out.
Found = dict[str, tuple[Page, ...]]


class Wiki(Protocol):
    """A source finds nothing in a language that is not its own."""

    async def lookup(self, language: str, names: Collection[str]) -> Found: ...

    async def guess(self, language: str, names: Collection[str]) -> Found:
        """For names that no source has as a title: short forms and near misses."""

    async def search(self, language: str, texts: Collection[str]) -> Found: ...

    async def aclose(self) -> None: ...


class Stamp(NamedTuple):
    inode: int
    size: int
    modified: float


def file_stamp(path: Path) -> Stamp | None:
    """It changes when a file is rewritten or replaced, through a link too."""
    try:
        status = path.stat()
    except OSError:
        return None
    return Stamp(status.st_ino, status.st_size, status.st_mtime)
