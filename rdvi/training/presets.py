"""What training has to be told: a language, and a recipe. A preset is JSON, not code."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import orjson
from pydantic import Field, JsonValue, ValidationError

from rdvi.errors import SetupError, explain
from rdvi.models.bundle import DEFAULT_LANGUAGE
from rdvi.models.manifest import Base, LabelWords, Retrieval, Section, Template

# A preset's name, or some of its fields.
Changes = str | dict[str, JsonValue]


class Recipe(Section):
    layers: tuple[int, ...] = Field(default=(0, 1, 2, 3, 4, 5), min_length=1)
    # With either, the detector is trained on the labels, cut down, and trained for one more epoch.
    # Each layer keeps so many attention heads, and on average so many feed-forward neurons.
    heads: int | None = Field(default=None, ge=1)
    neurons: int | None = Field(default=None, ge=1)
    # None trains every weight.
    lora_rank: int | None = Field(default=16, ge=1)
    # Passes of masked-word training over the comments, before the labels are used.
    pretraining_epochs: int = Field(default=0, ge=0)
    epochs: int = Field(default=4, ge=1)
    batch_size: int = Field(default=32, ge=1)
    learning_rate: float = Field(default=5e-4, gt=0)
    # Keep a moving average of the weights in place of the last step's.
    averaging: bool = False
    # Both go missing in use: a story arrives late, a wiki is down or switched off.
    drop_context: float = Field(default=0.15, ge=0, le=1)
    drop_knowledge: float = Field(default=0.3, ge=0, le=1)
    # With these, the detector becomes `lean` only at the end, and without teachers is cut only
    # then. It then learns the answers that it gave before, on so many variations of the comments.
    rehearsal_rows: int = Field(default=0, ge=0)


class Distillation(Section):
    """The detector learns the mean answer of several teachers, on variations of the comments."""

    # Of each kind, with seeds from 0.
    teachers: int = Field(ge=1)
    rows: int = Field(ge=1)
    # How a teacher's preset differs from this one, or a list of such kinds. Its recipe starts
    # from the defaults.
    teacher: Changes | Annotated[list[Changes], Field(min_length=1)]
    # The sets that are most like a real feed. If the data has any of them, the detector then
    # learns their labels, and keeps the mean of its weights before and after.
    finish_on: tuple[str, ...] = ()
    # A teacher that learns only those sets. It errs on other rows than a model of all sets does, so
    # on their variations a rehearsal takes the mean of its answer and the detector's own.
    specialist: Changes | None = None


class Preset(Section):
    language: str
    base: str
    lowercase: bool = False
    replacements: dict[str, str] = Field(default={})
    patterns: dict[str, str] = Field(default={})
    retrieval: Retrieval = Retrieval()
    template: Template
    verbalizer: LabelWords
    recipe: Recipe = Recipe()
    distillation: Distillation | None = None

    def changed(self, changes: str | Mapping[str, Any]) -> Self:
        layer = read_preset(changes) if isinstance(changes, str) else changes
        return self.of(_laid_over(self.model_dump(mode="json"), layer))

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise SetupError(f"The preset is not valid: {explain(error)}") from None

    def base_model(self, sha256: dict[str, str]) -> Base:
        spelling = self.model_dump(include={"lowercase", "replacements", "patterns"})
        return Base(name=self.base, sha256=sha256, **spelling)


def load_preset(names: Sequence[str]) -> Preset:
    """Each of these is laid over the ones before. Unless one names a language, it is Chinese."""
    layers = list(map(read_preset, names))
    fields = {} if any("language" in layer for layer in layers) else read_preset(DEFAULT_LANGUAGE)
    for layer in layers:
        fields = _laid_over(fields, layer)
    return Preset.of(fields)


def shipped_presets() -> dict[str, Path]:
    return {path.stem: path for path in (Path(__file__).parent / "recipes").glob("*.json")}


def read_preset(name: str) -> dict[str, Any]:
    """A shipped preset by its name, or any other by its path."""
    shipped = shipped_presets()
    try:
        return dict(orjson.loads(shipped.get(name, Path(name)).read_text(encoding="utf-8-sig")))
    except (OSError, ValueError, TypeError) as error:
        known = ", ".join(sorted(shipped))
        raise SetupError(f"A preset is one of {known}, or a JSON file: {error}") from error


def _laid_over(fields: Mapping[str, Any], layer: Mapping[str, Any]) -> dict[str, Any]:
    """A layer's `by_language` holds further changes for single languages."""
    merged = _merged(fields, layer)
    particular = merged.pop("by_language", {})
    return _merged(merged, particular.get(merged.get("language"), {}))


def _merged(fields: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(fields)
    for name, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(fields.get(name), Mapping)
        merged[name] = _merged(fields[name], value) if nested else value
    return merged
