"""`make schemas`: JSON Schema of each event, AsyncAPI and OpenAPI, from the event types."""

import json
from importlib.metadata import version
from typing import Any, Literal

from rdvi.events import Comment, DeadLetter, Event, Label, News
from scripts.processes import ROOT
from workers.http.contract import openapi
from workers.settings import TopicSettings

FOLDER = ROOT / "schemas"

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_EVENTS: list[tuple[str, type[Event], str, Literal["receive", "send"], str]] = [
    ("news", News, TopicSettings.news_topic, "receive", "Any key."),
    ("comment", Comment, TopicSettings.comments_topic, "receive", "Any key."),
    ("label", Label, TopicSettings.labels_topic, "send", "Keyed by comment id, at least once."),
    ("dead-letter", DeadLetter, TopicSettings.dead_letters_topic, "send", "No key, at least once."),
]


def generate() -> dict[str, str]:
    """Each file's text by its name."""
    files: dict[str, Any] = {}
    channels, operations = {}, {}
    for name, event, topic, action, keys in _EVENTS:
        schema = event.model_json_schema(
            mode="validation" if action == "receive" else "serialization"
        )
        files[f"{name}.schema.json"] = {"$schema": _DIALECT, **schema}
        message = {"title": event.__name__, "payload": {"$ref": f"./{name}.schema.json"}}
        channels[name] = {"address": topic, "description": keys, "messages": {name: message}}
        operations[f"{action}-{name}"] = {
            "action": action,
            "channel": {"$ref": f"#/channels/{name}"},
        }
    files["asyncapi.json"] = {
        "asyncapi": "3.0.0",
        "info": {"title": "RDVI", "version": version("rdvi")},
        "defaultContentType": "application/json",
        "servers": {"local": {"host": "127.0.0.1:9092", "protocol": "kafka"}},
        "channels": channels,
        "operations": operations,
    }
    files["openapi.json"] = openapi()
    return {name: json.dumps(content, indent=2) + "\n" for name, content in files.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for file, text in generate().items():
        (FOLDER / file).write_text(text)
