"""Articles from Wikimedia's CirrusSearch dump, or from plain JSON Lines."""

import re
import zlib
from collections.abc import Iterator, Sequence
from lzma import LZMAError
from pathlib import Path
from typing import NoReturn

import orjson
from pydantic import AliasChoices, BaseModel, Field, ValidationError
from tqdm import tqdm
from xopen import xopen

from rdvi.errors import SetupError, explain

_MAX_LINE_BYTES = 32 * 2**20
_DISAMBIGUATION_TITLE = re.compile(r"[(（](disambiguation|消歧[义義])[)）]$")
_DISAMBIGUATION_TEMPLATE = re.compile(r"[^:]+:(disambig(uation)?|dmbox|消歧[义義])", re.IGNORECASE)

# Plain JSON Lines has neither templates nor namespaces, so there the title and the text must tell.
_DISAMBIGUATION_TEXT = re.compile(
    r"[^。.\n]{0,100}?(?:\b(?:may|can) (?:also )?(?:refer to|stand for)|可(?:以|能)?是?指)"
    r"[^。.:：\n]{0,20}(?:[:：]|$)|#(?:REDIRECT|重定向)"
)
_OTHER_NAMESPACE = re.compile(
    r"(Category|Draft|File|Help|MediaWiki|Module|Portal|Talk|Template|User|Wikipedia)( talk)?:\S"
    r"|(分类|分類|模板|文件|帮助|用户|维基百科):"
)


class _Redirect(BaseModel):
    namespace: int = 0
    title: str


class Article(BaseModel):
    title: str
    text: str | None
    url: str | None = None
    namespace: int = 0
    revision: int | None = Field(None, validation_alias=AliasChoices("revision", "version"))
    popularity_score: float | None = None
    template: list[str] | None = None
    redirects: list[str | _Redirect] | None = Field(
        None, validation_alias=AliasChoices("redirects", "redirect")
    )

    @property
    def other_titles(self) -> list[str]:
        return [
            redirect if isinstance(redirect, str) else redirect.title
            for redirect in self.redirects or ()
            if isinstance(redirect, str) or redirect.namespace == 0
        ]

    @property
    def is_knowledge(self) -> bool:
        return (
            self.namespace == 0
            and bool(self.title.strip())
            and not _OTHER_NAMESPACE.match(self.title)
            and not _DISAMBIGUATION_TEXT.match(self.text or "")
            and not _DISAMBIGUATION_TITLE.search(self.title)
            and not any(map(_DISAMBIGUATION_TEMPLATE.fullmatch, self.template or ()))
        )


def read_articles(dumps: Sequence[Path]) -> Iterator[tuple[Article, str]]:
    """Each article with its text. A dump is a file, compressed or not, or a folder of shards."""
    files = [
        file
        for dump in dumps
        for file in (sorted(dump.glob("*.json*")) if dump.is_dir() else [dump])
    ]
    try:
        size = sum(file.stat().st_size for file in files)
    except OSError as error:
        raise SetupError(f"Cannot read the dump: {error}") from error
    with tqdm(desc="pages", total=size, unit="B", unit_scale=True, disable=None) as progress:
        for file in files:
            for article in _read_file(file, progress):
                if article.is_knowledge and article.text and article.text.strip():
                    yield article, article.text


def _read_file(path: Path, progress: "tqdm[NoReturn]") -> Iterator[Article]:
    number, before = 0, progress.n
    try:
        with path.open("rb") as raw, xopen(raw, "rb", threads=0) as file:
            while line := file.readline(_MAX_LINE_BYTES):
                number += 1
                progress.update(before + raw.tell() - progress.n)
                if not (text := line.decode("utf-8-sig").strip()):
                    continue
                fields = orjson.loads(text)
                # In a CirrusSearch dump, every other line tells the search engine what to do.
                if not (isinstance(fields, dict) and fields.keys() == {"index"}):
                    yield Article.model_validate(fields)
    except ValidationError as error:
        raise SetupError(f"{path}, line {number}: {explain(error)}") from error
    except ValueError as error:
        raise SetupError(
            f"{path}, line {number}: expected a JSON object in UTF-8, of at most "
            f"{_MAX_LINE_BYTES // 2**20} MB, on each line ({error})"
        ) from error
    except (OSError, EOFError, zlib.error, LZMAError) as error:
        raise SetupError(f"Cannot read {path} past line {number}: {error}") from error
