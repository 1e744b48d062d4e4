"""Rebuilds the corrections to jieba's tags: `python -m scripts.lexicon CC-CEDICT-FILE`."""

import re
import sys
from collections import defaultdict
from pathlib import Path

import rjieba
from xopen import xopen

from rdvi.taggers.chinese import CORRECTIONS, NAME_TAGS

_ENTRY = re.compile(r"\S+ (?P<word>[一-鿿]{2,}) \[(?P<pinyin>[^]]+)] /(?P<gloss>.*)/")
# Many a small place is named after an everyday word, and many a firm is better known than one.
_MINOR = re.compile(r"\b(county|district|township|town|surname)\b", re.IGNORECASE)
_FIRM = re.compile(r"\b(company|corporation|brand|manufacturer)\b", re.IGNORECASE)
_CREDIT = """\
# Where CC-CEDICT and jieba disagree: + marks a name, and - an ordinary word.
# Derived by scripts/lexicon.py from CC-CEDICT, published by MDBG (https://cc-cedict.org).
# This file is under CC BY-SA 4.0 (https://creativecommons.org/licenses/by-sa/4.0/).
"""


def corrections(dictionary: Path) -> list[str]:
    """CC-CEDICT writes the pinyin of a proper noun with a capital."""
    proper, common = defaultdict(list), set()
    with xopen(dictionary, encoding="utf-8-sig") as lines:
        for entry in filter(None, map(_ENTRY.match, lines)):
            if entry["pinyin"][0].isupper():
                proper[entry["word"]].append(entry["gloss"])
            else:
                common.add(entry["word"])
    found = []
    for word in sorted({*proper, *common}):
        tags = [tag for _, tag in rjieba.tag(word)]
        tagged = len(tags) == 1 and tags[0] in NAME_TAGS
        senses = proper.get(word, [])
        is_name = (
            word not in common
            or any(map(_FIRM.search, senses))
            or (tagged and not all(map(_MINOR.search, senses)))
        )
        if is_name and not (tagged and rjieba.has_word(word)):
            found.append(f"+{word}")
        elif not is_name and any(tag in NAME_TAGS for tag in tags):
            found.append(f"-{word}")
    return found


if __name__ == "__main__":
    entries = corrections(Path(sys.argv[1]))
    CORRECTIONS.write_text(_CREDIT + "\n".join(entries) + "\n", encoding="utf-8")
