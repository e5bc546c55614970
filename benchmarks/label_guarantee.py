"""How often `label` claims more agreement than there is, in seeded simulations.

    python benchmarks/label_guarantee.py [--runs 1000]

The rounds and the proof are the product's. A row is a point, and the student is a nearest-mean classifier, so
that a run takes a fraction of a second. At 95% confidence, at most 5% of the runs may miss.
"""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np
from common import save
from scipy.special import softmax

from lengthwise.labelling.answers import Answers
from lengthwise.labelling.label_set import NO_LABEL
from lengthwise.labelling.pools import Pool
from lengthwise.labelling.proof import Proof
from lengthwise.labelling.risk import sureness_of
from lengthwise.labelling.rounds import teach

UNITS, CLASSES, AGREEMENT, CONFIDENCE = 3000, 3, 0.95, 0.95
KINDS = ("easy", "noisy", "sorted", "copies and refusals", "too few calls")


class StoredAnswers(Answers):
    def __init__(self, truth: np.ndarray, copies: np.ndarray, max_calls: int | None) -> None:
        super().__init__(copies, max_calls)
        self.truth = truth

    def _fetch(self, units: np.ndarray, purpose: str) -> None:
        self.given[units] = self.truth[units]


@dataclass
class NearestMean:
    points: np.ndarray
    given: np.ndarray

    def probabilities(self, units: np.ndarray) -> np.ndarray:
        learnt = (self.given[:, None] == np.arange(CLASSES)).astype(float)
        means = learnt.T @ self.points / (learnt.sum(axis=0)[:, None] + 1)
        return softmax(self.points[units] @ means.T - np.square(means).sum(axis=1) / 2, axis=1)

    def held_out(self) -> tuple[np.ndarray, np.ndarray]:
        """It has seen these rows, so it thinks too well of itself. The bound must hold all the same."""
        return (units := np.flatnonzero(self.given >= 0)), self.probabilities(units)


def made_up(kind: str, random: np.random.Generator) -> tuple[np.ndarray, StoredAnswers]:
    truth, copies = random.integers(CLASSES, size=UNITS), np.ones(UNITS, np.int64)
    if kind == "sorted":
        truth.sort()
    points = random.normal(size=(UNITS, 8)) + (3.2 if kind == "easy" else 2.6) * np.eye(8)[truth]
    if kind == "noisy":  # the teacher errs at random, so no sureness shows where
        truth = np.where(random.random(UNITS) < 0.06, (truth + 1) % CLASSES, truth)
    if kind == "sorted":  # the last rows are of one class, and look just like another
        points[-UNITS // 20 :] = random.normal(size=(UNITS // 20, 8)) + 4 * np.eye(8)[0]
    if kind == "copies and refusals":
        copies = np.minimum(random.zipf(2, UNITS), 100)
        truth = np.where(random.random(UNITS) < 0.01, NO_LABEL, truth)
    return points, StoredAnswers(truth, copies, 300 if kind == "too few calls" else None)


def one_run(kind: str, seed: int) -> tuple[float, float, float]:
    """Return the agreement that was claimed, the true one, and the share of the texts that was asked."""
    random = np.random.default_rng(seed)
    points, answers = made_up(kind, random)
    pool = Pool.of(random.permutation(np.repeat(np.arange(UNITS), answers.copies)))
    student, risk, _ = teach(
        lambda: NearestMean(points, answers.given.copy()),
        answers,
        iter([pool]),
        CLASSES,
        lambda units: points[units, :CLASSES],
        AGREEMENT,
        CONFIDENCE,
    )
    probabilities = student.probabilities(np.arange(UNITS))
    classes = probabilities.argmax(axis=1)
    proof = Proof(answers, classes, sureness_of(probabilities), risk, AGREEMENT, CONFIDENCE, random)
    proof.run()
    agrees = (np.where(answers.is_open, classes, answers.given) == answers.truth) & (
        answers.truth != NO_LABEL
    )
    return proof.agreement, float(np.average(agrees, weights=answers.copies)), answers.asked / UNITS


def simulated(kind: str, runs: int) -> dict[str, Any]:
    claimed, true, asked = np.array([one_run(kind, seed) for seed in range(runs)]).T
    return {
        "runs": runs,
        "misses": int((true < claimed - 1e-9).sum()),
        "under_target": int(((claimed >= AGREEMENT) & (true < AGREEMENT - 1e-9)).sum()),
        **{
            name: values.mean() for name, values in {"claimed": claimed, "true": true, "asked": asked}.items()
        },
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="for each kind of corpus")
    runs = parser.parse_args().runs
    save("label_guarantee", {kind: simulated(kind, runs) for kind in KINDS})
