"""Line and bar plots, as PNG bytes."""

import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Line:
    name: str
    xs: Sequence[float]
    ys: Sequence[float]
    dots: bool = True


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    levels: dict[str, float] = field(default_factory=dict)  # dashed baselines, by name
    x_ticks: Sequence[float] | None = None
    marks: dict[str, float] = field(default_factory=dict)  # upright lines, by name
    bar_groups: Sequence[str] = ()  # with these, each line is drawn as bars, and its xs number the groups


def draw(panels: Sequence[Panel]) -> bytes:
    """Panels side by side. Those that measure the same thing share a vertical scale."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    # A label's dollar signs are text, and a letter that the font lacks is no reason for noise.
    with rc_context({"text.parse_math": False}), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(1.5 + 4.5 * len(panels), 4), dpi=130, layout="constrained")
        alike = len({panel.y_label for panel in panels}) == 1
        for axes, panel in zip(
            figure.subplots(1, len(panels), sharey=alike, squeeze=False)[0], panels, strict=True
        ):
            drawn = _bars(axes, panel) if panel.bar_groups else _lines(axes, panel)
            for level, dashes in zip(panel.levels.values(), ("--", ":", "-."), strict=False):
                drawn.append(axes.axhline(level, color="0.3", linestyle=dashes, linewidth=1))
            for mark in panel.marks.values():
                drawn.append(axes.axvline(mark, color="0.3", linestyle=":", linewidth=1))
            axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label)
            if panel.x_ticks is not None:
                axes.set_xticks(panel.x_ticks)
            axes.grid(alpha=0.25)
            axes.spines[["top", "right"]].set_visible(False)
            names = [*(line.name for line in panel.lines), *panel.levels, *panel.marks]
            axes.legend(drawn, names, fontsize="small", ncols=len(names) if panel.bar_groups else 1)
        image = io.BytesIO()
        figure.savefig(image, format="png", metadata={"Software": None})
    return image.getvalue()


def _lines(axes: Any, panel: Panel) -> list[Any]:
    return [axes.plot(line.xs, line.ys, marker="o" if line.dots else None)[0] for line in panel.lines]


def _bars(axes: Any, panel: Panel) -> list[Any]:
    width, middle = 0.8 / len(panel.lines), (len(panel.lines) - 1) / 2
    axes.set_xticks(range(len(panel.bar_groups)), panel.bar_groups)
    axes.set_axisbelow(True)
    axes.margins(y=0.15)  # room for the legend
    return [
        axes.bar([x + (at - middle) * width for x in line.xs], line.ys, width)
        for at, line in enumerate(panel.lines)
    ]
