"""The share of irony for each story and hour, as CSV, from labels on standard input.

kcat -C -e -q -b 127.0.0.1:9092 -t irony-labels | python examples/share.py
"""

import csv
import json
import sys
from collections import defaultdict
from datetime import datetime
from typing import NamedTuple


class Version(NamedTuple):
    """Versions of a comment sort by `written`, and then by `position`."""

    written: datetime
    position: int
    story: str
    ironic: bool


def latest_versions() -> list[Version]:
    """A redelivery replaces itself, and an edit what it edits, in whatever order they come."""
    by_partition: dict[tuple[str, object], Version] = {}
    for label in map(json.loads, filter(bytes.strip, sys.stdin.buffer)):
        source = label["source"] or {}
        written = datetime.fromisoformat(label["created_at"] or label["labeled_at"])
        position = source.get("offset", source.get("line", 0))
        key = label["comment_id"], source.get("partition", source.get("file"))
        if key not in by_partition or position >= by_partition[key].position:
            by_partition[key] = Version(written, position, label["news_id"] or "", label["ironic"])
    latest: dict[str, Version] = {}
    for (comment, _), version in by_partition.items():
        latest[comment] = max(version, latest.get(comment, version))
    return list(latest.values())


verdicts = defaultdict(list)
for each in latest_versions():
    verdicts[each.story, f"{each.written:%Y-%m-%dT%H:00Z}"].append(each.ironic)
table = csv.writer(sys.stdout)
table.writerow(["story", "hour", "comments", "ironic", "share"])
for (story, hour), found in sorted(verdicts.items()):
    # A spreadsheet would run an id that looks like a formula.
    name = f"'{story}" if story.startswith(tuple("=+-@\t\r")) else story
    table.writerow([name, hour, len(found), sum(found), round(sum(found) / len(found), 3)])
