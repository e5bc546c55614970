"""Draw docs/images/accuracy-and-cost.png from the results of the accuracy benchmarks. It measures nothing.

python benchmarks/plot_accuracy.py
"""

import json
from typing import Any

import matplotlib.pyplot as plt
from common import CHECKOUT, RESULTS
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

PICTURE = CHECKOUT / "docs/images/accuracy-and-cost.png"
CORPORA = {
    "banking77": "Banking77: short questions, 77 classes",
    "ohsumed": "Ohsumed: medical abstracts, 23 classes",
}
OURS, PEERS = "#1f5fbf", "#666666"


def models_of(corpus: str) -> dict[str, dict[str, Any]]:
    """Each model's accuracy and speed. TF-IDF is shown with the features that give it the better accuracy."""
    ours, linear, fasttext = (
        json.loads((RESULTS / f"{name}.json").read_text())[corpus]
        for name in ("accuracy", "linear_accuracy", "fasttext")
    )
    return {
        "lengthwise\nlinear": ours["linear"],
        "lengthwise\nlinear + embeddings": ours["cascade"],
        "TF-IDF + SVM": max(
            linear["tfidf_words"], linear["tfidf_letters"], key=lambda each: each["accuracy"]
        ),
        "fastText": fasttext["fasttext"],
        "MiniLM + logistic\nregression": ours["frozen"],
    }


def draw(axes: Any, corpus: str) -> None:
    points = {
        name: (1e6 / model["rows_a_second"], model["accuracy"]) for name, model in models_of(corpus).items()
    }
    for name, point in points.items():
        is_ours = name.startswith("lengthwise")
        colour = OURS if is_ours else PEERS
        axes.plot(*point, "o" if is_ours else "s", color=colour, markersize=8 if is_ours else 6)
        axes.annotate(
            name,
            point,
            xytext=(0, 8 if is_ours else -8),
            textcoords="offset points",
            ha="center",
            va="bottom" if is_ours else "top",
            color=colour,
            weight="bold" if is_ours else "normal",
            fontsize=9,
        )
    axes.set(title=CORPORA[corpus], xscale="log", xlabel="CPU seconds to classify a million rows (log scale)")
    axes.margins(x=0.17, y=0.24)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: f"{seconds:,.0f}"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5]))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eeeeee")


def main() -> None:
    figure, panels = plt.subplots(1, len(CORPORA), figsize=(10, 3.9), layout="constrained")
    for axes, corpus in zip(panels, CORPORA, strict=True):
        draw(axes, corpus)
    panels[0].set_ylabel("Test accuracy (%)")
    figure.savefig(PICTURE, dpi=130)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
