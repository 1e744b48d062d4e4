"""What the training and scoring commands share: where their rows come from, and their output."""

import random
from dataclasses import dataclass
from pathlib import Path

import orjson
from cyclopts import Parameter

from rdvi.errors import SetupError
from rdvi.models.bundle import Bundle
from rdvi.training.datasets import Row, Sets, load_sets
from rdvi.wiki.dump import read_articles
from workers.settings import FieldSettings

_PROSE_SENTENCES = 30_000


@Parameter(name="*", group="Labelled files")
@dataclass(frozen=True, kw_only=True)
class FileSettings:
    fields: FieldSettings = FieldSettings()  # noqa: RUF009
    news: Path | None = None
    """The stories that the comments name, as JSON Lines or CSV."""
    encoding: str = "utf-8"
    """Of the files, such as gb18030."""

    def read(self, file: Path, served: list[str]) -> dict[str, list[Row]]:
        """The rows in each language, the most common one first."""
        from rdvi.training.labelled_files import LabelledFiles, by_language

        fields = self.fields
        files = LabelledFiles(self.news, self.encoding, fields.comment_field, fields.news_field)
        return by_language(files.read(file), served)

    def split(
        self, file: Path, dev: Path | None, language: str, seed: int
    ) -> tuple[list[Row], list[Row]]:
        from rdvi.training.labelled_files import need_both_classes, set_aside, unshared

        rows = self.read(file, [language])[language]
        train, held = (rows, self.read(dev, [language])[language]) if dev else set_aside(rows, seed)
        need_both_classes(train := unshared(train, held), "What is left to train on", least=5)
        return train, held

    def sets(self, data: Path, dev: Path | None, language: str) -> tuple[Sets, Sets]:
        """Train and dev, from a labelled file or from a folder of public sets."""
        if data.is_file():
            train, held = self.split(data, dev, language, seed=0)
            return {data.stem: train}, {data.stem: held}
        return load_sets(data, "train", language), load_sets(data, "dev", language)


def prose(data: Path, language: str) -> list[str]:
    from rdvi.training.ranker import sample_sentences

    if not (dump := data / f"wikipedia/{language}.jsonl.gz").is_file():
        return []
    pages = (text for _, text in read_articles([dump]))
    return sample_sentences(pages, _PROSE_SENTENCES, random.Random(0))


def refuse_to_overwrite(out: Path) -> None:
    if (out / "manifest.json").exists() and Bundle.open(out).manifest.detector:
        raise SetupError(f"{out} already holds a trained bundle. Choose another --out.")


def print_json(result: object) -> None:
    print(orjson.dumps(result, option=orjson.OPT_INDENT_2).decode())
