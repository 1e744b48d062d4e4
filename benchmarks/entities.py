"""Precision and recall of entity linking, against the model-labelled names in `labels/`."""

from contextlib import aclosing
from pathlib import Path
from typing import Literal

import cyclopts
import orjson

from benchmarks.feeds import DATA
from benchmarks.labelling import kept_store
from benchmarks.titles import full_dump
from rdvi.linking import Linker, Subject
from rdvi.training.datasets import load_sets
from rdvi.wiki.store import Store
from rdvi.words import title_key

LABELS = Path(__file__).parent / "labels"


def comments(data: Path, language: str) -> list[str]:
    if language == "zh":
        return [row.comment.text for row in load_sets(data, "dev", "zh")["tosarcasm"]]
    lines = (data / "figlang/reddit_training.jsonl").read_bytes().splitlines()
    return [orjson.loads(line)["response"] for line in lines]


async def measure(
    *,
    lang: Literal["zh", "en"] = "zh",
    data: Path = DATA,
    half: Literal["tune", "report"] = "report",
    errors: bool = False,
) -> None:
    """A labelled name counts if the store has a page for one of its accepted titles.

    A link is right if it leads to such a page.

    Parameters
    ----------
    errors
        Print each comment that has a wrong or a missing link.
    """
    dump = full_dump(data) if lang == "zh" else data / "wikipedia/en.jsonl.gz"
    async with aclosing(Store(kept_store(dump, lang, vector_seconds=0))) as wiki:
        language, texts = lang, comments(data, lang)
        lines = (LABELS / f"entities-{language}.jsonl").read_bytes().splitlines()
        rows = [row for row in map(orjson.loads, lines) if row["half"] == half]
        subjects = [Subject(texts[row["row"]]) for row in rows]
        linked = await Linker([wiki], None).link(language, subjects)
        titles = {title for row in rows for name in row["names"] for title in name}
        pages = await wiki.lookup(language, titles)
    links = right = names = found = 0
    for row, subject, each in zip(rows, subjects, linked, strict=True):
        accepted = [
            {page.title for title in name for page in pages[title]} for name in row["names"]
        ]
        # A labelled name that is no title may still be a short form of one.
        spellings = {title_key(title) for name in row["names"] for title in name}
        made = {entity.page.title: entity.name for entity in each.entities}
        wrong = {
            title: name
            for title, name in made.items()
            if not any(title in some for some in accepted)
            and not (title_key(name) in spellings and title_key(name) in title_key(title))
        }
        missed = [some for some in accepted if some and some.isdisjoint(made)]
        links, right = links + len(made), right + len(made) - len(wrong)
        names += sum(map(bool, accepted))
        found += sum(map(bool, accepted)) - len(missed)
        if errors and (wrong or missed):
            print(f"{subject.text}\n    wrong {wrong}, missed {missed}")
    scores = {"precision": round(right / links, 3), "recall": round(found / names, 3)}
    print(orjson.dumps({"comments": len(rows), "links": links, "names": names, **scores}).decode())


if __name__ == "__main__":
    cyclopts.run(measure)
