"""What training has to be told about a language. A preset is a JSON file, not code."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from rdvi.errors import SetupError
from rdvi.models.manifest import LabelWords, Retrieval, Template

_SHIPPED = Path(__file__).parent / "presets"


class LanguagePreset(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    language: str
    base: str
    lowercase: bool = False
    replacements: dict[str, str] = {}
    retrieval: Retrieval = Retrieval()
    template: Template
    verbalizer: LabelWords


def load_preset(name: str) -> LanguagePreset:
    """A shipped preset by its language, or any other by its path."""
    shipped = {path.stem: path for path in _SHIPPED.iterdir()}
    try:
        return LanguagePreset.model_validate_json(
            shipped.get(name, Path(name)).read_text(encoding="utf-8-sig")
        )
    except (OSError, ValidationError) as error:
        known = ", ".join(sorted(shipped))
        raise SetupError(f"A preset is one of {known}, or a JSON file: {error}") from error
