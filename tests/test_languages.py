"""Chinese and English side by side."""

import json
import os
import subprocess
import sys

import pytest

from rdvi.events import Comment
from rdvi.models.engines import Hardware
from rdvi.models.local import LocalModels
from rdvi.pipeline import Job, Pipeline
from scripts.worker import example_events, example_store
from tests.test_cli import parsed, rdvi


@pytest.fixture(scope="module")
def english_store(tmp_path_factory):
    return example_store(tmp_path_factory.mktemp("english"), "en")


def test_one_worker_and_one_triton_serve_a_mixed_topic(stream, store, english_store, bundles):
    stream.create_inputs()
    languages = {}
    for language in bundles:
        stream.send(stream.news, example_events("news", language))
        sent = example_events("comments", language)
        stream.send(stream.comments, sent)
        languages |= {comment["id"]: language for comment in sent}
    stream.worker("--wiki", store, "--wiki", english_store)
    for comment, label in stream.labelled(len(languages), 90).items():
        language = languages[comment]
        assert (label["lang"], label["model"]) == (language, bundles[language].name)
        assert label["degraded"] == []
        (evidence,) = label["evidence"]
        assert evidence["text"].isascii() == (language == "en")


async def test_a_language_loads_when_it_is_first_needed(bundles):
    models = LocalModels(bundles, Hardware(memory_mb=8))
    pipeline = Pipeline(bundles, [], models)
    await pipeline.warm_up()
    await pipeline.label([Job(Comment(id=1, text="真是太好了"))])
    assert len(models.detector.cache) == len(models.ranker.cache) == 1
    await pipeline.label([Job(Comment(id=2, text="What a wonderful way to start the week"))])
    assert len(models.detector.cache) == 2


WARMING_UP = """
import asyncio, sys
from rdvi.models.bundle import open_bundles
from rdvi.models.engines import Hardware
from rdvi.models.local import LocalModels
from rdvi.pipeline import Pipeline
bundles = open_bundles(languages=sys.argv[1:])
asyncio.run(Pipeline(bundles, [], LocalModels(bundles, Hardware(memory_mb=8))).warm_up())
print(*sys.modules)
"""


@pytest.mark.parametrize("language", ["zh", "en"])
def test_a_ready_server_has_the_dictionaries_of_its_language_and_no_others(language):
    modules = subprocess.check_output([sys.executable, "-c", WARMING_UP, language], text=True)
    for module in ("py3langid", "rdvi.taggers.english"):
        assert (module in modules.split()) == (language == "en")


def test_a_language_that_is_not_enabled_is_a_dead_letter():
    texts = ["真是太好了", "What a wonderful way to start the week", "lol"]
    lines = [json.dumps({"id": number, "text": text}) for number, text in enumerate(texts)]
    done = rdvi("label", "-", "--lang", "zh", input=os.linesep.join(lines).encode())
    labels = {label["comment_id"]: label["lang"] for label in parsed(done.stdout)}
    assert (done.returncode, labels) == (1, {"0": "zh", "2": "zh"})
    assert b"no model for en" in done.stderr
