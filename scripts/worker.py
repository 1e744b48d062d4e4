"""`rdvi worker` as a child process, and the examples as input."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scripts.processes import ROOT, Server, free_port, http_get, metric_total, run

RDVI = [sys.executable, "-m", "workers"]
EXAMPLES = ROOT / "examples"


def _example_file(name: str, language: str) -> Path:
    return (EXAMPLES if language == "zh" else EXAMPLES / language) / f"{name}.jsonl"


def example_events(name: str, language: str = "zh") -> list[dict[str, Any]]:
    lines = _example_file(name, language).read_text(encoding="utf-8").splitlines()
    return list(map(json.loads, lines))


def example_values(name: str, field: str, language: str = "zh") -> list[str]:
    return [event[field] for event in example_events(name, language)]


def example_store(folder: Path, language: str = "zh") -> Path:
    store, notes = folder / f"examples-{language}.db", _example_file("notes", language)
    run(*RDVI, "wiki", "import", notes, "--lang", language, "--store", store)
    return store


class WorkerProcess(Server):
    def __init__(
        self,
        log: Path,
        *flags: object,
        env: Mapping[str, str] | None = None,
        program: list[str] = RDVI,
        probe_port: int | None = None,
    ) -> None:
        self.probe_port = probe_port or free_port()
        command = [*program, "worker", "--probe-port", self.probe_port, *flags]
        super().__init__(command, log, lambda: self.probe("readyz")[0] == 200, env)

    def probe(self, name: str) -> tuple[int, str]:
        return http_get(self.probe_port, f"/{name}")

    def total(self, metric: str, **labels: str) -> float:
        return metric_total(self.probe("metrics")[1], metric, **labels)

    def logged(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]
