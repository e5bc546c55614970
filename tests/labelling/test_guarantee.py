"""The bound of `label` holds as often as it says. The benchmark runs the same simulation 1,000 times."""

import importlib

import numpy as np
import pytest
from scipy.stats import binom
from support import ROOT

from lengthwise.labelling.proof import Bets

RUNS = 40


@pytest.mark.parametrize("kind", ["easy", "noisy", "sorted", "copies and refusals", "too few calls"])
def test_the_claimed_agreement_is_seldom_too_high(kind, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    found = importlib.import_module("label_guarantee").simulated(kind, RUNS)
    assert found["misses"] <= binom.ppf(0.99, RUNS, 0.05)
    assert found["claimed"] >= (0.8 if kind == "too few calls" else 0.95) and found["asked"] < 0.9


def test_bets_rule_out_the_true_number_of_errors_no_more_often_than_the_risk_allows():
    """Each of 1,000 gamblers draws 2,000 of 10,000 rows, of which 500 are wrong, and may stop at any time."""
    random, misses = np.random.default_rng(0), 0
    for _ in range(1000):
        (bets := Bets(0.05)).add(0.3 / 10_000, 10_000.0 * (random.random(2000) < 0.05))
        misses += bets.upper_bound(0, 10_000) < 500
    assert 20 < misses <= binom.ppf(0.99, 1000, 0.05)
