"""TextBlob's tagger and word lists, without its package.

That imports NLTK, and with it SciPy and scikit-learn where they are installed: up to 3 s.
"""

from importlib.metadata import distribution
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

_FOLDER = Path(str(distribution("textblob").locate_file("textblob")))
_spec = spec_from_file_location("_textblob_text", _FOLDER / "_text.py")
assert _spec and _spec.loader
_spec.loader.exec_module(_text := module_from_spec(_spec))

find_tags = _text.find_tags
# Read now. TextBlob would read them at first use, when another thread can find them half full.
lexicon: dict[str, str] = dict(_text.Lexicon(str(_FOLDER / "en/en-lexicon.txt")).items())
spelling = frozenset(_text.Spelling(str(_FOLDER / "en/en-spelling.txt")))
