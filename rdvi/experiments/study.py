"""Running an experiment's variants over seeds, and summing them up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import structlog
from joblib import Parallel, delayed
from sklearn.manifold import TSNE

from rdvi.experiments.plan import Experiment
from rdvi.experiments.significance import differences, mean_of
from rdvi.experiments.trials import run_trial
from rdvi.models.bundle import Bundle
from rdvi.models.manifest import Retrieval
from rdvi.models.weights import Tensors
from rdvi.pipeline import Pipeline
from rdvi.prompt import Question
from rdvi.training import scores
from rdvi.training.bundling import retrieve
from rdvi.training.datasets import Sets, split_by_story
from rdvi.training.detector import Trainer
from rdvi.training.evaluation import Serve, serving
from rdvi.training.examples import ask
from rdvi.training.presets import Preset

Inputs = tuple[Trainer, Mapping[str, Sequence[Question]]]

log = structlog.get_logger()


@dataclass(frozen=True)
class Study:
    """The experiments in one language."""

    bundle: Bundle
    served: Preset
    serve: Serve
    train: Sets
    dev: Sets
    prose: Sequence[str]
    seeds: int
    jobs: int
    work: Path
    _inputs: dict[tuple[Retrieval, bool], Inputs] = field(default_factory=dict)

    def run(self, experiment: Experiment) -> dict[str, Any]:
        """For each dev set and variant: means over seeds, and differences from the first."""
        _, dev = self._sets(experiment.by_story)
        trials = self._trials(experiment) if dev else {}
        results: dict[str, Any] = {}
        for name, rows in dev.items():
            truth = np.array([row.ironic for row in rows])
            odds = {v: [t[f"{name}.log_odds"] for t in seeds] for v, seeds in trials.items()}
            first = next(iter(odds))
            results[name] = {variant: _means(truth, seeds) for variant, seeds in odds.items()}
            for variant in list(odds)[1:]:
                gaps = differences(truth, odds[variant], odds[first])
                results[name][variant]["differences"] = {m: d._asdict() for m, d in gaps.items()}
        return results

    def embedded(self, experiment: Experiment) -> dict[str, list[tuple[float, float, bool]]]:
        """t-SNE of what each variant's head reads on the first dev set, with the first seed."""
        name, rows = next(iter(self._sets(experiment.by_story)[1].items()))
        plane = TSNE(perplexity=min(30, len(rows) - 1), random_state=0)
        return {
            f"{variant}, {name}": [
                (round(x, 2), round(y, 2), row.ironic)
                for (x, y), row in zip(
                    plane.fit_transform(seeds[0][f"{name}.states"].astype(float)).tolist(),
                    rows,
                    strict=True,
                )
            ]
            for variant, seeds in self._trials(experiment).items()
        }

    def _sets(self, by_story: bool) -> tuple[Sets, Sets]:
        return split_by_story(self.train, self.dev) if by_story else (self.train, self.dev)

    def _trials(self, experiment: Experiment) -> dict[str, list[Tensors]]:
        presets = experiment.presets(self.served)
        log.info("running_trials", experiment=experiment.title, trials=len(presets) * self.seeds)
        done = iter(
            Parallel(self.jobs)(
                [
                    delayed(run_trial)(*self._retrieved(preset, experiment.by_story), preset, seed)
                    for preset in presets.values()
                    for seed in range(self.seeds)
                ]
            )
        )
        return {variant: [next(done) for _ in range(self.seeds)] for variant in presets}

    def _retrieved(self, preset: Preset, by_story: bool) -> Inputs:
        if (key := (preset.retrieval, by_story)) not in self._inputs:
            train, dev = self._sets(by_story)

            async def questions(pipeline: Pipeline) -> dict[str, list[Question]]:
                return {n: await ask(pipeline, preset.language, rows) for n, rows in dev.items()}

            material = retrieve(self.serve, self.bundle, preset, train, self.prose)
            bundle = self.bundle.changed(retrieval=preset.retrieval)
            self._inputs[key] = Trainer(material, self.work), serving(self.serve, bundle, questions)
        return self._inputs[key]


def _means(truth: scores.Truth, seeds: Sequence[scores.Values]) -> dict[str, Any]:
    """Verdicts are taken at the threshold that is best for macro-F1 on these rows."""
    each = []
    for odds in seeds:
        auc, macro_f1, threshold = scores.ranked(truth, odds)
        found = scores.verdicts(truth, odds >= threshold)
        kept = {name: found[name] for name in ("precision", "recall", "f1", "accuracy")}
        each.append({**kept, "auc": auc, "macro_f1_fitted": macro_f1})
    return {name: mean_of([seed[name] for seed in each])._asdict() for name in each[0]}
