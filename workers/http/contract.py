"""The API's bodies and limits, and the OpenAPI document that is generated from them."""

from importlib.metadata import version
from typing import Any

from pydantic import Field
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from rdvi.events import Comment, Event, Label, News, Rejection
from rdvi.parsing import MAX_EVENT_BYTES

MAX_COMMENTS = 1000
MAX_BATCH_BYTES = 8 * 2**20
MAX_UPLOAD_BYTES = 64 * 2**20


class Batch(Event):
    comments: list[Comment] = Field(max_length=MAX_COMMENTS)
    news: list[News] = Field(default=[], max_length=MAX_COMMENTS)
    """The stories that the comments name. The server keeps none between requests."""


class Results(Event):
    results: list[Label | Rejection]
    """One for each comment, in order. Only a rejection has a `reason`."""


class Problem(Event):
    reason: str
    """A dead letter's reason, or else the status in words, such as `too_many_requests`."""
    detail: str


_ERRORS = {
    "400": "The body or one of its fields is not valid. `detail` names the field.",
    "401": "The server has a token, and the request lacks it.",
    "403": "The request came from another site's page, or by another host name.",
    "429": "The queue is full. Try again after `Retry-After` seconds.",
    "503": "The models are out of reach. Try again after `Retry-After` seconds.",
}


def openapi() -> dict[str, Any]:
    inputs: list[tuple[type[Event], JsonSchemaMode]] = [(Batch, "validation")]
    inputs += [(Results, "serialization"), (Problem, "serialization")]
    _, schemas = models_json_schema(inputs, ref_template="#/components/schemas/{model}")
    too_many = f"It has over {MAX_COMMENTS} comments or stories, or over {MAX_BATCH_BYTES} bytes."
    return {
        "openapi": "3.1.0",
        "info": {"title": "RDVI", "version": version("rdvi")},
        "paths": {
            "/v1/label": _operation(
                "labelComment", Comment, Label, f"The body has over {MAX_EVENT_BYTES} bytes."
            ),
            "/v1/labels": _operation("labelBatch", Batch, Results, too_many),
        },
        "security": [{}, {"token": []}],
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(name: str, asked: type[Event], answer: type[Event], too_large: str) -> object:
    def body(kind: type[Event], description: str) -> dict[str, object]:
        schema = {"$ref": f"#/components/schemas/{kind.__name__}"}
        return {"description": description, "content": {"application/json": {"schema": schema}}}

    errors = sorted({**_ERRORS, "413": too_large}.items())
    return {
        "post": {
            "operationId": name,
            "requestBody": {"required": True, **body(asked, "UTF-8 JSON.")},
            "responses": {
                "200": body(answer, "Labelled."),
                **{status: body(Problem, meaning) for status, meaning in errors},
            },
        }
    }
