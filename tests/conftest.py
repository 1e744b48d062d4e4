import json
import os
import shutil
import uuid
from contextlib import ExitStack, contextmanager

import pytest
from hypothesis import settings

from rdvi.models.bundle import open_bundles
from rdvi.models.engines import Hardware
from rdvi.models.local import LocalModels
from rdvi.pipeline import Pipeline
from rdvi.wiki.store import Store
from scripts.kafka import Kafka
from scripts.processes import MissingPackageError
from scripts.triton import Triton
from scripts.worker import example_store
from tests.secured import Secrets
from tests.stream import Stream

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

for name in [name for name in os.environ if name.startswith("RDVI_") and name != "RDVI_CACHE"]:
    del os.environ[name]
# Two tests run at a time, and the models that they train are tiny.
os.environ["OMP_NUM_THREADS"] = "1"


@contextmanager
def needing_packages():
    try:
        yield
    except MissingPackageError as error:
        pytest.skip(str(error))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped in CI. {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def bundles():
    return open_bundles()


@pytest.fixture(scope="session")
def models(bundles):
    return LocalModels(bundles, Hardware(memory_mb=64))


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return example_store(tmp_path_factory.mktemp("store"))


@pytest.fixture
def pipeline(bundles, models, store):
    return Pipeline(bundles, [Store(store)], models)


@pytest.fixture(scope="session")
def tiny_bundle(tmp_path_factory):
    """A folder with a tiny base model, data, a store, and a bundle made by the real commands."""
    from tests import tiny

    folder = tmp_path_factory.mktemp("tiny")
    tiny.bert(folder / "base")
    tiny.tosarcasm(folder / "data")
    (folder / "tiny.json").write_text(json.dumps(tiny.RECIPE | {"base": str(folder / "base")}))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("RDVI_CACHE", str(folder / "cache"))
        tiny.rdvi(f"train ranker {tiny.NOTES} --out ranker --preset tiny.json --batch-size 4")
        tiny.rdvi(f"wiki import {tiny.NOTES} --lang zh --store wiki.db --model ranker")
        sources = "--data data --wiki wiki.db --ranker ranker"
        tiny.rdvi(f"train detector {sources} --preset tiny.json --out both")
    return folder


@pytest.fixture
def in_tiny(tiny_bundle, tmp_path, monkeypatch):
    """Work in a copy of that folder."""
    monkeypatch.chdir(shutil.copytree(tiny_bundle, tmp_path / "tiny"))
    monkeypatch.setenv("RDVI_CACHE", str(tmp_path / "tiny/cache"))
    return tmp_path / "tiny"


@pytest.fixture(scope="session")
def secrets(tmp_path_factory):
    return Secrets(tmp_path_factory.mktemp("secrets"))


@pytest.fixture(scope="session")
def kafka(tmp_path_factory, secrets):
    with needing_packages(), Kafka(tmp_path_factory.mktemp("kafka"), **secrets.broker) as broker:
        yield broker


@pytest.fixture(scope="session")
def triton(tmp_path_factory):
    with needing_packages(), Triton(tmp_path_factory.mktemp("triton")) as server:
        yield server


@pytest.fixture
def stream(kafka, triton, store, tmp_path):
    with ExitStack() as stack:
        yield Stream(kafka, triton, store, tmp_path, f"t{uuid.uuid4().hex[:8]}", stack)
