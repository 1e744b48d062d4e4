"""`make schemas` also writes docs/configuration.md, from the commands' own settings."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, get_args, get_origin

from cyclopts import App, Argument

from scripts.processes import ROOT
from workers.cli import app

PAGE = ROOT / "docs/configuration.md"

_OPENING = """# Configuration

<!-- `make schemas` generates this page from the settings. -->

Each flag is also a variable: `--wiki-contact` is `RDVI_WIKI_CONTACT`. A flag wins over it.
Where a flag repeats, commas separate the values of its variable.

`RDVI_CACHE` is the folder of prepared models and a live wiki's answers, by default `~/.cache/rdvi`.
Triton's models read `RDVI_CACHE`, `RDVI_MODEL`, `RDVI_LANG` and `RDVI_MEMORY_MB`.
"""
_HEADING = "| Setting | Default | Meaning |\n|---|---|---|"


def _commands(parent: App, prefix: str = "rdvi") -> Iterator[tuple[str, App]]:
    for name in (each for each in parent if not each.startswith("-")):
        if parent[name].default_command:
            yield f"{prefix} {name}", parent[name]
        yield from _commands(parent[name], f"{prefix} {name}")


def _row(argument: Argument) -> str:
    default = "required" if argument.required else argument.field_info.default
    meaning = " ".join((argument.parameter.help or "").split())
    if get_origin(argument.hint) is Literal:
        meaning += f" One of {', '.join(f'`{each}`' for each in get_args(argument.hint))}."
    shown = ",".join(default) if isinstance(default, tuple) else default
    shown = "" if shown is None or shown is False else shown
    return f"| `{argument.name}` | {shown} | {meaning.strip()} |"


def generate() -> str:
    own: dict[str, list[str]] = {}
    shared: dict[str, dict[str, None]] = defaultdict(dict)
    for name, command in _commands(app):
        rows, groups = [], dict[str, None]()
        for argument in command.assemble_argument_collection(parse_docstring=True):
            if argument.show and not argument.children:
                if argument.keys:
                    group = str(argument.parameter.group[0].name)  # type: ignore[index]
                    shared[group][_row(argument)] = groups[group] = None
                else:
                    rows.append(_row(argument))
        links = ", ".join(f"[{each}](#{each.lower().replace(' ', '-')})" for each in groups)
        own[name] = ["\n".join([_HEADING, *rows]), *[f"Also: {links}."] * bool(links)]
    sections = [
        *(f"## {group}\n\n" + "\n".join([_HEADING, *rows]) for group, rows in shared.items()),
        *("\n\n".join([f"## `{name}`", *parts]) for name, parts in own.items()),
    ]
    return _OPENING + "\n" + "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    PAGE.write_text(generate())
