"""A bundle on disk: found, opened and checked."""

import hashlib
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import orjson
from numpy.typing import NDArray
from safetensors.numpy import load_file

from rdvi.errors import SetupError
from rdvi.language import primary
from rdvi.models.manifest import FORMAT_VERSION, Adapter, Detector, Manifest, digest

Role = Literal["ranker", "detector"]

SHIPPED = Path(__file__).parent.parent / "bundles"
DEFAULT_LANGUAGE = "zh"


def checksums(folder: Path, names: Iterable[str]) -> dict[str, str]:
    found = {}
    for name in names:
        with (folder / name).open("rb") as file:
            found[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def verify(folder: Path, expected: Mapping[str, str], remedy: str) -> None:
    for name, checksum in expected.items():
        if not (folder / name).is_file():
            raise SetupError(f"{folder / name} is missing. {remedy}")
        if checksums(folder, [name])[name] != checksum:
            raise SetupError(f"{folder / name} does not match its checksum. {remedy}")


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> Self:
        path = folder / "manifest.json"
        try:
            fields = orjson.loads(path.read_bytes())
            if fields["format_version"] > FORMAT_VERSION:
                raise SetupError(f"{path} has format {fields['format_version']}: upgrade RDVI.")
            manifest = Manifest.model_validate(fields)
        except OSError as error:
            raise SetupError(f"{folder} is not a model bundle: {error}") from error
        except (ValueError, LookupError, TypeError) as error:
            raise SetupError(f"{path} is damaged: {error}") from error
        for adapter in (manifest.ranker, manifest.detector):
            if adapter:
                verify(folder, adapter.sha256, "Copy or install the bundle again.")
        return cls(folder, manifest)

    def save(self) -> "Bundle":
        """Write the manifest, in today's format, and return the bundle as it now opens."""
        manifest = self.manifest.model_copy(update={"format_version": FORMAT_VERSION})
        text = manifest.model_dump_json(indent=2) + "\n"
        (self.folder / "manifest.json").write_text(text, encoding="utf-8")
        return self.open(self.folder)

    def changed(self, **sections: object) -> "Bundle":
        """The same files under another manifest, which is not saved."""
        return Bundle(self.folder, self.manifest.model_copy(update=sections))

    def with_detector(self, **fields: object) -> "Bundle":
        return self.changed(detector=self.detector.model_copy(update=fields))

    def copied(self, folder: Path, roles: Sequence[Role] = ("ranker", "detector")) -> "Bundle":
        """The manifest is left for `save`, so that a folder with one is always whole."""
        folder.mkdir(parents=True, exist_ok=True)
        if not folder.samefile(self.folder):
            for name in (name for role in roles for name in self.adapter(role).sha256):
                shutil.copyfile(self.folder / name, folder / name)
        return Bundle(folder, self.manifest)

    @cached_property
    def name(self) -> str:
        """What labels give as their `model`. It changes with any file or setting of the bundle."""
        # Only what the file says counts, so that a new field with a default renames nothing.
        fields = self.manifest.model_dump_json(exclude_unset=True)
        return f"{self.manifest.language}-{digest(fields)}"

    @property
    def detector(self) -> Detector:
        if self.manifest.detector is None:
            raise SetupError(f"{self.folder} holds only a ranker. Run `rdvi train detector` on it.")
        return self.manifest.detector

    def adapter(self, role: Role) -> Adapter:
        return self.manifest.ranker if role == "ranker" else self.detector

    def version(self, role: Role) -> str:
        """Names one network's weights, so sentence vectors outlive a retrained detector."""
        weights = self.adapter(role).model_dump_json(include={"layers", "sha256", "max_tokens"})
        base = self.manifest.base
        unused = set() if base.patterns else {"patterns"}
        return digest(base.model_dump_json(exclude={"name", *unused}), weights)

    def tensors(self, role: Role) -> dict[str, NDArray[Any]]:
        return load_file(self.folder / f"{role}.safetensors")


def _bundles_in(folder: Path) -> list[Bundle]:
    """The folder itself, or else those of its folders that are named for their language."""
    named = [] if (folder / "manifest.json").exists() else folder.glob("[a-z][a-z]*/manifest.json")
    inside = [Bundle.open(path.parent) for path in named if len(path.parent.name) <= 3]
    found = [each for each in inside if each.folder.name == each.manifest.language]
    found.sort(key=lambda each: (each.folder.name != DEFAULT_LANGUAGE, each.folder))
    return found or [Bundle.open(folder)]


def open_bundles(folders: Iterable[Path] = (), languages: Sequence[str] = ()) -> dict[str, Bundle]:
    """One bundle for each language: the first that is given, or else the shipped one.

    With `languages`, it is only those.
    """
    bundles: dict[str, Bundle] = {}
    for bundle in (each for folder in (*folders, SHIPPED) for each in _bundles_in(folder)):
        bundles.setdefault(bundle.manifest.language, bundle)
    wanted = [primary(tag) or tag for tag in languages]
    if missing := [language for language in wanted if language not in bundles]:
        raise SetupError(f"There is no model for {missing[0]}, only for {', '.join(bundles)}.")
    return {language: bundles[language] for language in wanted} or bundles


def loaded_first(bundles: Mapping[str, Bundle], languages: Sequence[str]) -> list[str]:
    """The languages that a server loads at its start. Any other loads when it is first needed."""
    return list(bundles) if languages else list(bundles)[:1]
