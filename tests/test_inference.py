"""Seeded simulations of the intervals' coverage, and of the tiers' false positives."""

import numpy as np
import pytest
from scipy.stats import norm, studentized_range

from oodbench.board.inference import Estimate, range_tail, tiers
from oodbench.board.resampling import Resampler, Side, placements

GAP = 1.5
RESAMPLER = Resampler([np.arange(180)])


def simulate(random, gaps, seeds, by_seed, copies=1):
    """Each method's estimates. Seeds draw their known units from one pool, as real splits do.

    A unit's score is part its own, and part each method's view of it. Each seed shifts each
    method's gap. The unknown units come in `copies` identical copies.
    """
    pool, unknown = 120, 60
    clusters = np.concatenate([np.arange(pool), pool + np.arange(unknown).repeat(copies)])
    resampler, bundles = RESAMPLER, RESAMPLER.bundles(clusters)
    units = (
        random.normal(size=pool + unknown) + random.normal(size=(len(gaps), pool + unknown))
    ) / 2**0.5
    tested = [random.permutation(pool)[:80] for _ in range(seeds)]
    found = []
    for gap, own in zip(gaps, units[:, clusters], strict=True):
        figures = {name: Estimate({}, {}, unknown) for name in ("auroc", "fpr95", "detected")}
        for seed, known in enumerate(tested):
            negatives = Side(own[known], bundles[known])
            positives = Side(own[pool:] + gap + by_seed * random.normal(), bundles[pool:])
            level, found_now = (
                np.quantile(positives.scores, 0.05, method="higher"),
                positives.scores > 1,
            )
            parts = {
                "auroc": (
                    placements(positives.scores, negatives.scores).mean(),
                    resampler.auroc(negatives, positives),
                )
            }
            if len(gaps) == 1:
                parts["fpr95"] = (
                    (negatives.scores >= level).mean(),
                    resampler.fpr95(negatives, positives),
                )
                parts["detected"] = found_now.mean(), resampler.mean(positives.bundles, found_now)
            for name, (value, changes) in parts.items():
                figures[name].values[seed], figures[name].changes[seed] = value, changes
        found.append(figures)
    return found


@pytest.mark.parametrize(
    ("seeds", "by_seed", "copies"), [(1, 0, 1), (1, 0, 8), (3, 0.6, 1), (5, 0.15, 8)]
)
def test_intervals_cover_the_truth_without_being_useless(seeds, by_seed, copies):
    truth = {
        "auroc": norm.cdf(GAP / (2 + by_seed**2) ** 0.5),
        "detected": norm.cdf((GAP - 1) / (1 + by_seed**2) ** 0.5),
        "fpr95": norm.cdf((norm.ppf(0.95) - GAP) / (1 + by_seed**2) ** 0.5),
    }
    random = np.random.default_rng(0)
    trials = [simulate(random, [GAP], seeds, by_seed, copies)[0] for _ in range(300)]
    for name, value in truth.items():
        low, high = np.array([trial[name].rate_interval() for trial in trials]).T
        covered, spread = (
            np.mean((low <= value) & (value <= high)),
            np.std([t[name].mean for t in trials]),
        )
        assert covered >= 0.92, name  # 95%, less the error of this simulation
        assert np.mean(high - low) < 2.2 * 2 * 1.96 * spread, name


@pytest.mark.parametrize(
    ("methods", "seeds", "by_seed"),
    [(2, 1, 0), (2, 5, 0.3), (12, 1, 0)],
)
def test_equal_methods_are_seldom_put_in_two_tiers(methods, seeds, by_seed):
    random = np.random.default_rng(0)
    trials = (simulate(random, [GAP] * methods, seeds, by_seed) for _ in range(200))
    split = np.mean([max(tiers([each["auroc"] for each in trial])) > 1 for trial in trials])
    assert split <= 0.08  # 5%, and two standard errors


@pytest.mark.parametrize(
    ("methods", "seeds", "spreads"),
    [(4, 3, [1]), (12, 3, [1, 1, 5]), (30, 3, [1, 2, 4]), (6, 5, [1, 5])],
)
def test_nor_when_seeds_matter_far_more_than_units_and_unequally(methods, seeds, spreads):
    random = np.random.default_rng(0)
    changes = [dict.fromkeys(range(seeds), each) for each in random.normal(0, 0.2, (methods, 1000))]

    def is_split():
        values = random.normal(0, np.resize(spreads, (methods, 1)), (methods, seeds))
        pairs = zip(values + random.normal(0, 0.2, (methods, 1)), changes, strict=True)
        return max(tiers([Estimate(dict(enumerate(v)), c, 2000) for v, c in pairs])) > 1

    split = np.mean([is_split() for _ in range(200)])
    assert split <= 0.08


def test_a_real_lead_is_found():
    random = np.random.default_rng(0)
    trials = (simulate(random, [2.5, 2.5, 0.8], 5, 0.1) for _ in range(50))
    assert (
        np.mean([tiers([each["auroc"] for each in trial]) == [1, 1, 2] for trial in trials]) > 0.9
    )


def test_a_lucky_partial_row_does_not_lead_and_a_stranger_has_no_tier():
    def row(**values):
        seeds = {int(name[1]): value for name, value in values.items()}
        return Estimate(seeds, dict.fromkeys(seeds, np.zeros(1000)), 1000)

    full = [row(s0=mean, s1=mean + 0.001, s2=mean - 0.001) for mean in (0.9, 0.9, 0.7)]
    assert tiers([row(s0=0.99), *full, row(s7=0.95)]) == [1, 1, 1, 2, None]


def test_a_perfect_score_is_not_certain():
    assert Estimate({0: 1.0}, {0: np.zeros(1000)}, 100).rate_interval() == (0.97, 1)


@pytest.mark.parametrize(
    ("q", "methods", "freedom"), [(3.6, 2, 5), (18, 30, 2), (5, 12, 60), (8.5, 500, 400)]
)
def test_the_studentised_range_is_scipys(q, methods, freedom):
    assert range_tail(q, methods, freedom) == pytest.approx(
        studentized_range.sf(q, methods, freedom), rel=0.01
    )
