"""Minimising a smooth convex function by L-BFGS, in float32.

SciPy's takes no preconditioner, and with many classes its own work costs as much as the gradients.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from lengthwise.classification.task import Floats

# At a point: the loss, its gradient, and a guess at the loss's curvature along each axis.
Evaluate = Callable[[Floats], tuple[float, Floats, Floats]]

_MEMORY, _MAX_STEPS, _MAX_HALVINGS = 8, 200, 20
_SUFFICIENT_DECREASE = 1e-4


def minimise(evaluate: Evaluate, start: Floats, tolerance: float) -> Floats:
    """Return the point at which a further step promises to lower the loss by under that share of it."""
    point = start
    loss, gradient, curvature = evaluate(point)
    history: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    for _ in range(_MAX_STEPS):
        step = -_newton_step(gradient, curvature, history)
        if (promised := -float(np.vdot(step, gradient))) <= tolerance * loss:
            break
        for size in 0.5 ** np.arange(_MAX_HALVINGS, dtype=np.float32):
            new_loss, new_gradient, curvature = evaluate(point + size * step)
            if new_loss <= loss - _SUFFICIENT_DECREASE * size * promised:
                break
        else:
            break  # what is left to gain is lost in rounding
        if np.vdot(step, change := new_gradient - gradient) > 0:
            history.append((size * step, change))
        point, loss, gradient = point + size * step, new_loss, new_gradient
    return point


def _newton_step(gradient: Floats, curvature: Floats, history: deque[tuple[Floats, Floats]]) -> Floats:
    """Multiply the gradient by the inverse Hessian that earlier steps and their changes of gradient imply."""
    result, shares = gradient.copy(), []
    for step, change in reversed(history):
        shares.append(np.vdot(step, result) / np.vdot(step, change))
        result -= shares[-1] * change
    result /= curvature
    if history:
        step, change = history[-1]
        result *= np.vdot(step, change) / np.vdot(change, change / curvature)
    for (step, change), share in zip(history, reversed(shares), strict=True):
        result += (share - np.vdot(change, result) / np.vdot(step, change)) * step
    return result
