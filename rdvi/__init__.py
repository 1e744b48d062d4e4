"""Verbal irony detection by retrieval and a prompt. These names are the stable surface."""

from importlib import import_module
from typing import TYPE_CHECKING

from rdvi.errors import Reason, SetupError, UnavailableError

if TYPE_CHECKING:
    from rdvi.events import Comment, Evidence, Label, News, Rejection
    from rdvi.labeller import Labeller

__all__ = [
    "Comment",
    "Evidence",
    "Label",
    "Labeller",
    "News",
    "Reason",
    "Rejection",
    "SetupError",
    "UnavailableError",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """On first use: Triton's environment imports the engines, and lacks what the rest needs."""
        if name not in __all__:
            raise AttributeError(f"module 'rdvi' has no attribute {name!r}")
        return getattr(
            import_module("rdvi.labeller" if name == "Labeller" else "rdvi.events"), name
        )
