"""Line plots, as PNG bytes."""

import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field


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


def draw(panels: Sequence[Panel]) -> bytes:
    """Panels side by side, on one vertical scale."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    # A label's dollar signs are text, and a letter that the font lacks is no reason for noise.
    with rc_context({"text.parse_math": False}), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(1.5 + 4.5 * len(panels), 4), dpi=130, layout="constrained")
        for axes, panel in zip(
            figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels, strict=True
        ):
            drawn = [
                axes.plot(line.xs, line.ys, marker="o" if line.dots else None)[0] for line in panel.lines
            ]
            for level, dashes in zip(panel.levels.values(), ("--", ":", "-."), strict=False):
                drawn.append(axes.axhline(level, color="0.3", linestyle=dashes, linewidth=1))
            axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label)
            if panel.x_ticks is not None:
                axes.set_xticks(panel.x_ticks)
            axes.grid(alpha=0.25)
            axes.spines[["top", "right"]].set_visible(False)
            axes.legend(drawn, [*(line.name for line in panel.lines), *panel.levels], fontsize="small")
        image = io.BytesIO()
        figure.savefig(image, format="png", metadata={"Software": None})
    return image.getvalue()
