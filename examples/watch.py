"""A live view of the label topic in the terminal: python examples/watch.py --broker HOST:PORT"""

import json
import uuid
from collections import deque
from contextlib import closing, suppress
from typing import Any

import cyclopts
from confluent_kafka import Consumer
from rich.live import Live
from rich.table import Table
from rich.text import Text


def view(latest: deque[dict[str, Any]], seen: int, ironic: int) -> Table:
    title = f"{seen} labels, {ironic} ironic"
    table = Table("Story", "Comment", "Probability", "Evidence from", title=title)
    for label in latest:
        pages = ", ".join(each["title"] for each in label["evidence"])
        cells = (label["news_id"] or "", label["comment_id"], f"{label['probability']:.2f}", pages)
        # An id is someone else's text, and could hold markup or a terminal's escape codes.
        plain = (Text("".join(filter(str.isprintable, cell))) for cell in cells)
        table.add_row(*plain, style="red" if label["ironic"] else None)
    return table


def watch(
    *,
    broker: str = "127.0.0.1:9092",
    topic: str = "irony-labels",
    from_start: bool = False,
    stop_after: int | None = None,
) -> None:
    """Show the latest labels until Ctrl-C. The counts include redeliveries."""
    options = {
        "bootstrap.servers": broker,
        "group.id": f"watch-{uuid.uuid4()}",
        "enable.auto.commit": False,
        "auto.offset.reset": "earliest" if from_start else "latest",
    }
    latest: deque[dict[str, Any]] = deque(maxlen=15)
    seen = ironic = 0
    with closing(Consumer(options)) as consumer, Live() as live, suppress(KeyboardInterrupt):
        consumer.subscribe([topic])
        while stop_after is None or seen < stop_after:
            for message in consumer.consume(500, timeout=0.25):
                if error := message.error():
                    live.console.print(Text(error.str()))
                    continue
                latest.appendleft(label := json.loads(message.value() or b""))
                seen, ironic = seen + 1, ironic + label["ironic"]
            live.update(view(latest, seen, ironic))


if __name__ == "__main__":
    cyclopts.run(watch)
