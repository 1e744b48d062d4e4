"""Which presets each experiment compares. The first of each is what the others are measured by."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from rdvi.errors import SetupError
from rdvi.training.presets import Preset

_BLANK = {"before": "", "after": ""}


class Experiment(NamedTuple):
    title: str
    # For each variant, the layers that go over the language's preset: names, or changes.
    variants: dict[str, Sequence[str | dict[str, Any]]]
    by_story: bool = False

    def presets(self, served: Preset) -> dict[str, Preset]:
        return {name: reduce(Preset.changed, each, served) for name, each in self.variants.items()}


def _direct(section: str, **changes: object) -> Sequence[str | dict[str, Any]]:
    """At the served size, without teachers: they would pass on what the variant has to lack."""
    return ["direct", {section: changes}]


def _sweep(title: str, section: str, setting: str, values: Sequence[float]) -> Experiment:
    variants = {f"{setting} {value:g}": _direct(section, **{setting: value}) for value in values}
    return Experiment(title, variants)


EXPERIMENTS = {
    "peer": Experiment(
        "Against fully fine-tuned BERT-base",
        {"peer": ["peer"], "served": []},
    ),
    "story": Experiment(
        "On stories that training has not seen", {"peer": ["peer"], "served": []}, by_story=True
    ),
    "ablations": Experiment(
        "Ablations",
        {
            "whole": ["direct"],
            "without retrieval": _direct("retrieval", top_k=0),
            "without the prompt": _direct(
                "template", read="start", text=_BLANK, context=_BLANK, knowledge=_BLANK
            ),
            "without context entities": _direct("retrieval", names_from="comment"),
            "without comment entities": _direct("retrieval", names_from="context"),
        },
    ),
    "ranking": Experiment(
        "SimCSE against BM25",
        {name: _direct("retrieval", ranking=name) for name in ("simcse", "bm25", "combined")},
    ),
    "top-k": _sweep("Segments read", "retrieval", "top_k", (1, 2, 3, 4, 5)),
    "window": _sweep("Sentences in a segment", "retrieval", "window", (3, 1, 5)),
    "batch-size": _sweep("Batch size", "recipe", "batch_size", (32, 8, 16, 48)),
    "learning-rate": _sweep("Learning rate", "recipe", "learning_rate", (5e-4, 1e-4, 2e-4, 1e-3)),
    "paper": Experiment("The paper's own recipe", {"peer": ["peer"], "paper": ["paper"]}),
}


def chosen(names: Sequence[str]) -> dict[str, Experiment]:
    if unknown := set(names) - {*EXPERIMENTS, "all"}:
        raise SetupError(f"{unknown.pop()} is no experiment: try {', '.join(EXPERIMENTS)} or all.")
    return {name: each for name, each in EXPERIMENTS.items() if name in names or "all" in names}
