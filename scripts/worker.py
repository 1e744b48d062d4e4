"""`rdvi worker` as a child process, and the examples as input."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scripts.processes import ROOT, Server, free_port, http_get, run

RDVI = [sys.executable, "-m", "workers"]
EXAMPLES = ROOT / "examples"


def example_values(name: str, field: str) -> list[str]:
    lines = (EXAMPLES / name).read_text(encoding="utf-8").splitlines()
    return [json.loads(line)[field] for line in lines]


def example_store(folder: Path) -> Path:
    store = folder / "examples.db"
    run(*RDVI, "wiki", "import", EXAMPLES / "notes.jsonl", "--lang", "zh", "--store", store)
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

    def logged(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]
