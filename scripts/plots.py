"""The manual's two plots: `python -m scripts.plots report.json`, after `rdvi evaluate --report`."""

import json
import re
from pathlib import Path

import cyclopts
from matplotlib.figure import Figure

from rdvi.experiments.report import as_svg, reliability_plot
from scripts.processes import ROOT

_DOCS = ROOT / "docs"
# A row of the first table in performance.md: workload, our rate, the peer's, and the ratio.
_ROW = re.compile(r"^\| ((?:Chinese|English),[^|]+) \| (\d+) \| (\d+) \| ([\d.]+) \|", re.MULTILINE)


def draw(report: Path) -> None:
    languages = json.loads(report.read_bytes())["languages"]
    curves = {language: found["calibration"]["bins"] for language, found in languages.items()}
    (_DOCS / "reliability.svg").write_bytes(reliability_plot(curves))

    names, ours, theirs, ratios = zip(
        *_ROW.findall((_DOCS / "performance.md").read_text()), strict=True
    )
    axes = (figure := Figure(figsize=(7.5, 3.6), layout="constrained")).subplots()
    bars = axes.barh(names, list(map(int, ours)), -0.4, align="edge", label="RDVI, with retrieval")
    axes.barh(
        names, list(map(int, theirs)), 0.4, align="edge", color="grey", label="int8 BERT-base"
    )
    axes.bar_label(bars, [f" {ratio}×" for ratio in ratios])
    axes.set(xlabel="Comments a second on two cores", xmargin=0.12)
    axes.invert_yaxis()
    axes.legend()
    (_DOCS / "speed.svg").write_bytes(as_svg(figure))


if __name__ == "__main__":
    cyclopts.run(draw)
