"""What users have stored with a release, or built on its schemas, keeps working."""

import copy
import json
import shutil
from pathlib import Path

import pytest

from rdvi.events import Comment
from rdvi.models.bundle import open_bundles
from rdvi.models.manifest import FORMAT_VERSION
from rdvi.pipeline import Job, Pipeline
from rdvi.wiki.store import Store
from scripts.worker import example_events
from tests.test_cli import schema
from tests.tiny import rdvi

RELEASED = Path(__file__).parent / "released"
INPUTS, OUTPUTS = ["comment", "news"], ["label", "dead-letter"]


async def test_a_store_of_format_1_gives_the_evidence_of_a_new_one(pipeline, bundles, models):
    titles = {each["id"]: each["title"] for each in example_events("news")}
    jobs = [
        Job(Comment(**{"context": titles.get(each.get("news_id")), **each}))
        for each in example_events("comments")
    ]
    old = await Pipeline(bundles, [Store(RELEASED / "store-1.db")], models).label(jobs)
    for theirs, ours in zip(old, await pipeline.label(jobs), strict=True):
        assert theirs.entities == ours.entities
        assert (
            [each.text for each in theirs.evidence] == [each.text for each in ours.evidence] != []
        )


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION))
def test_a_bundle_of_an_earlier_format_gives_the_labels_that_it_gave(
    tmp_path, monkeypatch, version
):
    monkeypatch.chdir(shutil.copytree(RELEASED / f"bundle-{version}", tmp_path / "old"))
    monkeypatch.setenv("RDVI_CACHE", "cache")
    before = map(json.loads, Path("labels.jsonl").read_text().splitlines())
    for old, new in zip(before, rdvi("label comments.jsonl --model bundle"), strict=True):
        assert new.pop("probability") == pytest.approx(old.pop("probability"), abs=0.005)
        assert new | {"labeled_at": None} == old | {"labeled_at": None}


def test_stores_keep_their_vectors_while_the_ranker_stays():
    assert open_bundles()["zh"].version("ranker") == "373e3e4005e7"


def breaks(old, new, is_input, path=""):
    """Where a schema differs from a released one by more than a field that is safe to add."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [path]
    found = []
    named = path.endswith(("/properties", "/$defs"))
    for key in old.keys() if named else (old.keys() | new.keys()) - {"description", "title"}:
        if key == "required" and not named:
            before, now = set(old.get(key, ())), set(new.get(key, ()))
            found += [f"{path}/required/{n}" for n in (now - before if is_input else before - now)]
        else:
            found += breaks(old.get(key), new.get(key), is_input, f"{path}/{key}")
    return found


def released(name):
    return json.loads((RELEASED / f"schemas/{name}.schema.json").read_text())


@pytest.mark.parametrize("name", INPUTS + OUTPUTS)
def test_no_schema_has_changed_incompatibly(name):
    assert breaks(released(name), schema(name), name in INPUTS) == []


@pytest.mark.parametrize(
    ("name", "change", "compatible"),
    [
        ("label", lambda each: each["properties"].update(more={"type": "string"}), True),
        ("label", lambda each: each["required"].append("more"), True),
        ("label", lambda each: each["required"].remove("model"), False),
        ("label", lambda each: each["properties"]["ironic"].update(type="integer"), False),
        ("label", lambda each: each["$defs"]["Evidence"]["properties"].pop("title"), False),
        ("dead-letter", lambda each: each["$defs"]["Reason"]["enum"].append("more"), False),
        ("comment", lambda each: each["required"].append("lang"), False),
        ("comment", lambda each: each["properties"]["text"].update(maxLength=5), False),
    ],
)
def test_the_check_tells_a_safe_change_from_a_breaking_one(name, change, compatible):
    changed = copy.deepcopy(old := released(name))
    change(changed)
    assert (not breaks(old, changed, name in INPUTS)) == compatible
