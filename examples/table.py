"""Show the example comments beside their labels, which come on standard input."""

import json
import sys
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text


def events(name: str) -> dict[str, dict[str, str]]:
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return {event["id"]: event for event in map(json.loads, lines)}


comments, stories = events("comments.jsonl"), events("news.jsonl")
table = Table(
    caption="The stories, comments and notes are examples. The notes are not Wikipedia's text.",
    show_lines=True,
)
for heading in ("Comment, under its headline", "Verdict", "Evidence"):
    table.add_column(heading, overflow="fold", no_wrap=heading == "Verdict")
for label in map(json.loads, sys.stdin):
    comment = comments[label["comment_id"]]
    headline = comment.get("context") or stories[comment["news_id"]]["title"]
    verdict = ("ironic", "bold red") if label["ironic"] else ("not ironic", "green")
    evidence = [f"{each['title']}: {each['text']}" for each in label["evidence"]]
    table.add_row(
        Text.assemble((headline, "dim"), "\n", (comment["text"], "bold")),
        Text.assemble(verdict, f"\np = {label['probability']:.2f}"),
        Text("\n".join(evidence) or "nothing relevant"),
    )
    table.title = f"Model {label['model']}: ironic from p = {label['threshold']:.2f}"
Console().print(table)
