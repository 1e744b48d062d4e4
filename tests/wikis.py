"""Small real stores."""

import json

from rdvi.wiki.importer import import_wiki
from rdvi.wiki.store import Store


def store_of(folder, language, pages, ranker=None, name="wiki"):
    dump = folder / f"{name}.jsonl"
    dump.write_text("".join(json.dumps({"text": "Text.", **page}) + "\n" for page in pages))
    import_wiki([dump], folder / f"{name}.db", language, ranker, 60)
    return Store(folder / f"{name}.db")
