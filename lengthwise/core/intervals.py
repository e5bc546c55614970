"""Confidence intervals."""

import numpy as np

Z_95 = 1.959964


def wilson_interval(right: float, rows: int, design_effect: float = 1) -> list[float]:
    share, pull = round(right) / rows, Z_95**2 * design_effect / rows
    half = (pull * share * (1 - share) + pull**2 / 4) ** 0.5
    return [float(np.clip((share + pull / 2 + side) / (1 + pull), 0, 1)) for side in (-half, half)]
