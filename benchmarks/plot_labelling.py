"""Draw docs/images/labelling.png from the result of `labelling.py --only label_curve`."""

import json

import matplotlib.pyplot as plt
from common import CHECKOUT, RESULTS

PICTURE = CHECKOUT / "docs/images/labelling.png"


def main() -> None:
    curves = json.loads((RESULTS / "label_curve.json").read_text())
    figure, axes = plt.subplots(figsize=(7, 3.6), layout="constrained")
    for name, title, style in [
        ("lengthwise", "lengthwise label, proved", {"color": "#1f5fbf", "marker": "o", "linewidth": 2.5}),
        ("bargain", "BARGAIN, proved", {"color": "#c2571a", "marker": "s"}),
    ]:
        shares = [100 * run["share_asked"] for run in curves[name].values()]
        axes.plot(shares, [100 * float(target) for target in curves[name]], label=title, **style)
    shares, agreements = zip(
        *((100 * float(share), 100 * value) for share, value in curves["random"].items()), strict=True
    )
    axes.plot(shares, agreements, "^--", color="#666666", label="random sampling, with no proof")
    axes.set(title="Banking77: 13,083 questions, 77 classes", xlim=(0, None), ylim=(80, 100))
    axes.set(xlabel="Rows that the teacher is asked about (%)", ylabel="Agreement with the teacher (%)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eeeeee")
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(PICTURE, dpi=130)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
