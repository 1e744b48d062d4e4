"""`rdvi evaluate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson
from cyclopts import Parameter

from rdvi.assembly import HOW_TO_GET_A_WIKI, server_of
from rdvi.errors import SetupError, needs_extra
from rdvi.experiments.plan import chosen
from rdvi.models.bundle import Bundle
from rdvi.models.prepare import cache_folder
from rdvi.settings import Count, ModelSettings, TritonSettings, WikiSettings
from rdvi.training.datasets import MEASURING_ONLY, Sets, languages_under, load_sets
from rdvi.training.presets import load_preset, shipped_presets
from workers.settings import read_secret
from workers.training_data import FileSettings, print_json, prose

if TYPE_CHECKING:
    from rdvi.experiments.llm import LlmDetector
    from rdvi.training.evaluation import Serve


@Parameter(name="*", group="Experiments")
@dataclass(frozen=True, kw_only=True)
class ExperimentSettings:
    experiment: tuple[str, ...] = ()
    """Train and compare: `peer`, `story`, `ablations`, `ranking`, `top-k`, `window`, `batch-size`,
    `learning-rate`, `paper` or `all`. Repeats. Run it again to resume."""
    preset: tuple[str, ...] = ()
    """Changes to the language's preset, from which all variants start. Repeats."""
    seeds: Count = 3
    """Trainings of each variant. A difference needs at least two to count."""
    jobs: Count = 1
    """Trainings at once. A large GPU has room for several."""
    work: Path | None = None
    """Where checkpoints and finished trials are kept. The default is in the cache."""

    def run(self, bundle: Bundle, serve: Serve, data: Path, sets: tuple[Sets, Sets]) -> Any:
        from rdvi.experiments.study import Study

        language = bundle.manifest.language
        preset = load_preset([*[language] * (language in shipped_presets()), *self.preset])
        work = self.work or cache_folder() / "training"
        study = Study(
            bundle, preset, serve, *sets, prose(data, language), self.seeds, self.jobs, work
        )
        experiments = chosen(self.experiment)
        results = {name: study.run(each) for name, each in experiments.items()}
        first = next((each for name, each in experiments.items() if results[name]), None)
        return {"experiments": results, "tsne": study.embedded(first) if first else {}}


@Parameter(name="*", group="An LLM to compare with")
@dataclass(frozen=True, kw_only=True, repr=False)
class LlmSettings:
    llm: str | None = None
    """An OpenAI-compatible endpoint, such as http://127.0.0.1:8000/v1. It sees the comments."""
    llm_model: str | None = None
    """The model's name at that endpoint."""
    llm_key: str | None = None
    """Other users can see a flag, so prefer the variable or a file."""
    llm_key_file: Path | None = None
    """A file that holds the key."""
    llm_options: str = "{}"
    """JSON to lay over each request. A null takes out `temperature` (0) or `max_tokens` (8)."""
    llm_rows: Count = 200
    """How many rows of each set to ask about, once with retrieval and once without."""
    llm_calls: Count = 1
    """Requests at once."""

    def detector(self) -> LlmDetector | None:
        from rdvi.experiments.llm import LlmDetector

        if not self.llm:
            return None
        if not self.llm_model or not self.llm.startswith(("http://", "https://")):
            raise SetupError("--llm takes a URL, and needs --llm-model.")
        try:
            options = dict(orjson.loads(self.llm_options))
        except (ValueError, TypeError) as error:
            raise SetupError(f"--llm-options takes a JSON object: {error}") from None
        key = read_secret(self.llm_key_file) or self.llm_key or ""
        return LlmDetector(self.llm, self.llm_model, key, options, self.llm_calls)


def evaluate(
    *,
    data: Path,
    split: str = "dev",
    report: Path | None = None,
    experiments: ExperimentSettings = ExperimentSettings(),
    llms: LlmSettings = LlmSettings(),
    files: FileSettings = FileSettings(),
    wikis: WikiSettings = WikiSettings(),
    models: ModelSettings = ModelSettings(),
    triton: TritonSettings = TritonSettings(),
) -> None:
    """Score the models as they are served, and print the scores as JSON.

    Parameters
    ----------
    data
        A folder of public sets, or a labelled CSV or JSON Lines file.
    split
        Which part of the public sets to score.
    report
        Write an HTML report here, and its JSON beside it. Both quote the worst errors.
    """
    with needs_extra("train"):
        from rdvi.experiments import findings
        from rdvi.experiments.report import write_report
        from rdvi.training.evaluation import label_sets, score
    if not wikis.wiki:
        raise SetupError(f"Scores depend on the wiki, so name one. {HOW_TO_GET_A_WIKI}")
    if report and (report.suffix != ".html" or not report.parent.is_dir()):
        raise SetupError(f"--report takes an .html file in a folder that exists, not {report}.")
    chosen(experiments.experiment)
    bundles, serve, llm = models.bundles(), server_of(models, wikis, triton), llms.detector()
    languages: dict[str, Any] = {}
    for language, sets in _scored_sets(data, split, files, list(bundles)).items():
        bundle = bundles[language]
        labelled = label_sets(serve, bundle, sets)
        used = sorted({label.model for each in labelled.values() for label in each.labels})
        found = languages[language] = {
            "model": ", ".join(used),
            "scores": {name: score(each) for name, each in labelled.items()},
            "calibration": findings.calibration_of(bundle, labelled),
            "errors": {name: findings.worst_errors(each) for name, each in labelled.items()},
            **{part: {} for part in ("experiments", "tsne", "llm")},
        }
        if llm or experiments.experiment:
            train, dev = files.sets(data, None, language)
        if llm:
            found["llm"] = {
                name: findings.beside_llm(llm, serve, bundle, train[name], rows, llms.llm_rows)
                for name, rows in dev.items()
                if name not in MEASURING_ONLY
            }
        if experiments.experiment:
            found |= experiments.run(bundle, serve, data, (train, dev))
    if report:
        write_report(
            {"seeds": experiments.seeds, "llm": llms.llm_model, "languages": languages}, report
        )
    print_json(_summary(languages))


def _scored_sets(data: Path, split: str, files: FileSettings, served: list[str]) -> dict[str, Sets]:
    if data.is_file():
        found = files.read(data, served)
        return {
            language: {f"{data.stem}-{language}" if len(found) > 1 else data.stem: rows}
            for language, rows in found.items()
            if len({row.ironic for row in rows}) == 2
        }
    present = [language for language in languages_under(data, split) if language in served]
    return {language: load_sets(data, split, language) for language in present or served[:1]}


def _summary(languages: dict[str, Any]) -> dict[str, Any]:
    summary: dict[str, Any] = {"model": ", ".join(found["model"] for found in languages.values())}
    for found in languages.values():
        summary |= found["scores"]
    for part in ("experiments", "llm"):
        if results := {language: each[part] for language, each in languages.items() if each[part]}:
            summary |= {part: results}
    return summary
