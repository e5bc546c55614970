"""Line and bar plots, as PNG bytes."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

# Okabe and Ito's colours, which stay apart for colour-blind readers, with a wine red for their yellow.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#882255", "#000000")
_GREY = "#555555"
_DASHES = ("dashed", "dotted", "solid")  # as both matplotlib and CSS name them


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


@dataclass(frozen=True)
class Key:
    """An entry of the legend."""

    name: str
    colour: str
    dashes: str = "solid"


def keys(panels: Sequence[Panel]) -> tuple[dict[str, Key], dict[str, Key]]:
    """Those of the lines, and those of the levels and marks. A name looks the same in every panel."""
    lines = dict.fromkeys(line.name for panel in panels for line in panel.lines)
    guides = dict.fromkeys(name for panel in panels for name in (*panel.levels, *panel.marks))
    return (
        {name: Key(name, colour) for name, colour in zip(lines, cycle(COLOURS))},
        {name: Key(name, _GREY, dashes) for name, dashes in zip(guides, cycle(_DASHES))},
    )


def draw(panels: Sequence[Panel]) -> bytes:
    """One image of the panels side by side, with their legends."""
    from matplotlib.figure import Figure

    with _plain_text():
        figure = Figure(figsize=(1.5 + 4.5 * len(panels), 4), dpi=130, layout="constrained")
        every = figure.subplots(1, len(panels), squeeze=False)[0]
        for axes, panel, drawn in zip(every, panels, _fill(every, panels), strict=True):
            names = [*(line.name for line in panel.lines), *panel.levels, *panel.marks]
            axes.legend(drawn, names, fontsize="small", ncols=len(names) if panel.bar_groups else 1)
        return _png(figure)


def draw_apart(panels: Sequence[Panel]) -> list[bytes]:
    """An image a panel, legible on a phone. The page writes the legend: a browser has fonts for any name."""
    from matplotlib.figure import Figure

    with _plain_text():
        figures = [Figure(figsize=(4.2, 3.1), dpi=220, layout="constrained") for _ in panels]
        _fill([figure.subplots() for figure in figures], panels)
        return list(map(_png, figures))


@contextmanager
def _plain_text() -> Iterator[None]:
    """A label's dollar signs are text, and a letter that the font lacks is no reason for noise."""
    from matplotlib import rc_context

    with rc_context({"text.parse_math": False}), warnings.catch_warnings(action="ignore"):
        yield


def _png(figure: Any) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", metadata={"Software": None})
    return image.getvalue()


def _fill(every: Sequence[Any], panels: Sequence[Panel]) -> list[list[Any]]:
    """What was drawn in each panel. Panels that measure the same thing share a vertical scale."""
    (lines, guides), found = keys(panels), []
    for axes, panel in zip(every, panels, strict=True):
        if axes is not every[0] and len({each.y_label for each in panels}) == 1:
            axes.sharey(every[0])
        drawn = _bars(axes, panel, lines) if panel.bar_groups else _lines(axes, panel, lines)
        for rule, places in ((axes.axhline, panel.levels), (axes.axvline, panel.marks)):
            drawn += [
                rule(at, color=_GREY, linestyle=guides[name].dashes, linewidth=1)
                for name, at in places.items()
            ]
        axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label)
        if panel.x_ticks is not None:
            axes.set_xticks(panel.x_ticks)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        found.append(drawn)
    return found


def _lines(axes: Any, panel: Panel, by_name: dict[str, Key]) -> list[Any]:
    return [
        axes.plot(line.xs, line.ys, marker="o" if line.dots else None, color=by_name[line.name].colour)[0]
        for line in panel.lines
    ]


def _bars(axes: Any, panel: Panel, by_name: dict[str, Key]) -> list[Any]:
    width, middle = 0.8 / len(panel.lines), (len(panel.lines) - 1) / 2
    axes.set_xticks(
        range(len(panel.bar_groups)), panel.bar_groups, rotation=30, ha="right", rotation_mode="anchor"
    )
    axes.set_axisbelow(True)
    axes.margins(y=0.15)  # room for the legend
    return [
        axes.bar(
            [x + (at - middle) * width for x in line.xs], line.ys, width, color=by_name[line.name].colour
        )
        for at, line in enumerate(panel.lines)
    ]
