"""Line and bar plots, as PNG bytes."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import cycle, product
from typing import Any

# Okabe and Ito's colours, which stay apart for colour-blind readers, with a wine red for their yellow.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#882255", "#000000")
_GREY = "#555555"
_DASHES = ("dashed", "dotted", "solid")  # as both matplotlib and CSS name them
# Each is the character that a page's legend shows, and matplotlib's name for that shape.
_LINE_MARKERS = {"●": "o", "■": "s", "▲": "^", "▼": "v"}
_CLOUD = {"linestyle": "none", "markersize": 3, "alpha": 0.4}
_GUIDE_MARKERS = {"★": "*", "◆": "D"}


@dataclass(frozen=True)
class Line:
    name: str
    xs: Sequence[float]
    ys: Sequence[float]
    dots: bool = True
    joined: bool = True  # or else it is a cloud of small dots


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    levels: dict[str, float] = field(default_factory=dict)  # horizontal baselines, by name
    x_ticks: Sequence[float] | None = None
    marks: dict[str, float] = field(default_factory=dict)  # vertical lines, by name
    bar_groups: Sequence[str] = ()  # if given, each line is drawn as bars, and its xs index these groups
    level_xs: dict[str, float] = field(default_factory=dict)  # the x of a marker on a baseline, by name


@dataclass(frozen=True)
class Key:
    """An entry of the legend."""

    name: str
    colour: str
    dashes: str = "solid"
    marker: str = ""


def keys(panels: Sequence[Panel]) -> tuple[dict[str, Key], dict[str, Key]]:
    """Return the legend entries of the data lines, and those of the horizontal and vertical guides.

    A name has the same style in every panel. When the colours run out, they repeat with another marker.
    """
    has_dots = {line.name: line.dots and not panel.bar_groups for panel in panels for line in panel.lines}
    lines = {
        name: Key(name, colour, marker=marker if has_dots[name] else "")
        for name, (marker, colour) in zip(has_dots, cycle(product(_LINE_MARKERS, COLOURS)))
    }
    markers = dict(zip((name for panel in panels for name in panel.level_xs), cycle(_GUIDE_MARKERS)))
    names = dict.fromkeys(name for panel in panels for name in (*panel.levels, *panel.marks))
    guides = {
        name: Key(name, _GREY, dashes, markers.get(name, "")) for name, dashes in zip(names, cycle(_DASHES))
    }
    return lines, guides


def draw(panels: Sequence[Panel]) -> bytes:
    """Return one PNG image of the panels side by side, with a shared legend."""
    from matplotlib.figure import Figure

    with _plain_text():
        figure = Figure(figsize=(2 + 4.5 * len(panels), 4), dpi=130, layout="constrained")
        handles = _draw_panels(figure.subplots(1, len(panels), squeeze=False)[0], panels)
        names = [name for group in keys(panels) for name in group]
        figure.legend([handles[name] for name in names], names, fontsize="small", loc="outside right center")
        return _png(figure)


def draw_apart(panels: Sequence[Panel]) -> list[bytes]:
    """Return one PNG image for each panel, sized to be legible on a phone.

    They have no legend. The HTML page adds it, because a browser has fonts for any label.
    """
    from matplotlib.figure import Figure

    with _plain_text():
        figures = [Figure(figsize=(4.2, 3.1), dpi=220, layout="constrained") for _ in panels]
        _draw_panels([figure.subplots() for figure in figures], panels)
        return list(map(_png, figures))


@contextmanager
def _plain_text() -> Iterator[None]:
    """Stop matplotlib from reading dollar signs as mathematics, and from warning of missing glyphs."""
    from matplotlib import rc_context

    with rc_context({"text.parse_math": False}), warnings.catch_warnings(action="ignore"):
        yield


def _png(figure: Any) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", metadata={"Software": None})
    return image.getvalue()


def _draw_panels(all_axes: Sequence[Any], panels: Sequence[Panel]) -> dict[str, Any]:
    """Draw the panels, and return the legend handle of each name.

    Panels that measure the same thing share a vertical scale.
    """
    lines, guides = keys(panels)
    handles: dict[str, Any] = {}
    for axes, panel in zip(all_axes, panels, strict=True):
        if axes is not all_axes[0] and len({each.y_label for each in panels}) == 1:
            axes.sharey(all_axes[0])
        handles |= _bars(axes, panel, lines) if panel.bar_groups else _lines(axes, panel, lines)
        for rule, positions in ((axes.axhline, panel.levels), (axes.axvline, panel.marks)):
            for name, at in positions.items():
                handles.setdefault(name, rule(at, color=_GREY, linestyle=guides[name].dashes, linewidth=1))
        for name, x in panel.level_xs.items():
            style = {"marker": _GUIDE_MARKERS[guides[name].marker], "linestyle": guides[name].dashes}
            (handles[name],) = axes.plot(
                x, panel.levels[name], color=_GREY, linewidth=1, markersize=8, **style
            )
        axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label)
        if panel.x_ticks is not None:
            axes.set_xticks(panel.x_ticks)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    return handles


def _lines(axes: Any, panel: Panel, by_name: dict[str, Key]) -> dict[str, Any]:
    handles = {}
    for line in panel.lines:
        key = by_name[line.name]
        (handles[line.name],) = axes.plot(
            line.xs,
            line.ys,
            marker=_LINE_MARKERS.get(key.marker),
            color=key.colour,
            **({} if line.joined else _CLOUD),
        )
    return handles


def _bars(axes: Any, panel: Panel, by_name: dict[str, Key]) -> dict[str, Any]:
    width = 0.8 / len(panel.lines)
    middle = (len(panel.lines) - 1) / 2
    axes.set_xticks(
        range(len(panel.bar_groups)), panel.bar_groups, rotation=30, ha="right", rotation_mode="anchor"
    )
    axes.set_axisbelow(True)
    return {
        line.name: axes.bar(
            [x + (at - middle) * width for x in line.xs], line.ys, width, color=by_name[line.name].colour
        )
        for at, line in enumerate(panel.lines)
    }
