"""The results as one HTML file that needs nothing else, with their JSON beside it."""

import io
from base64 import b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import orjson
from matplotlib.figure import Figure

from rdvi.experiments.plan import EXPERIMENTS

_COLOURS = {True: "#c2410c", False: "#1d4ed8"}


def write_report(results: Mapping[str, Any], path: Path) -> None:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    html = pages.get_template("report.html").render(
        results=results,
        titles={name: each.title for name, each in EXPERIMENTS.items()},
        reliability_plot=lambda bins: _inline(reliability_plot({"": bins})),
        embedding_plot=lambda planes: _inline(_embedding_plot(planes)),
    )
    path.write_text(html, encoding="utf-8")
    path.with_suffix(".json").write_bytes(orjson.dumps(results, option=orjson.OPT_INDENT_2))


def reliability_plot(curves: Mapping[str, Sequence[Mapping[str, float]]]) -> bytes:
    figure = Figure(figsize=(4.2, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for name, bins in curves.items():
        x, y, shares = ([each[key] for each in bins] for key in ("predicted", "observed", "share"))
        axes.plot(x, y, label=name)
        axes.scatter(x, y, [600 * share for share in shares])
    axes.set(xlabel="Probability given", ylabel="Share that is ironic", xlim=(0, 1), ylim=(0, 1))
    if len(curves) > 1:
        axes.legend()
    return as_svg(figure)


def _embedding_plot(planes: Mapping[str, Sequence[tuple[float, float, bool]]]) -> bytes:
    figure = Figure(figsize=(3.6 * len(planes), 3.6), layout="constrained")
    for index, (title, points) in enumerate(planes.items(), 1):
        axes = figure.add_subplot(1, len(planes), index, title=title, xticks=[], yticks=[])
        for ironic, colour in _COLOURS.items():
            x, y, _ = zip(*(point for point in points if point[2] == ironic), strict=True)
            axes.scatter(x, y, 6, colour, alpha=0.6, label="ironic" if ironic else "not ironic")
    figure.axes[0].legend()
    return as_svg(figure)


def as_svg(figure: Figure) -> bytes:
    drawn = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "rdvi"}):
        figure.savefig(drawn, format="svg", metadata={"Date": None})
    return drawn.getvalue()


def _inline(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
