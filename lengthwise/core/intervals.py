"""Confidence intervals."""

import numpy as np

Z_95 = 1.959964


def wilson_interval(right: float, rows: int, design_effect: float = 1) -> list[float]:
    """Return the 95% Wilson score interval for `right` successes in `rows` trials.

    `design_effect` divides the effective sample size, for rows that are not independent.
    """
    share, z2_over_n = round(right) / rows, Z_95**2 * design_effect / rows
    half_width = (z2_over_n * share * (1 - share) + z2_over_n**2 / 4) ** 0.5
    return [
        float(np.clip((share + z2_over_n / 2 + margin) / (1 + z2_over_n), 0, 1))
        for margin in (-half_width, half_width)
    ]
