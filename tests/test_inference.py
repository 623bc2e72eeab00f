"""Intervals, tiers and promises: a few settings of benchmarks/verdicts.py, and worked cases."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import ttest_1samp

from oodbench.board import ranks, resampling
from oodbench.board.clusters import clusters_of
from oodbench.board.inference import Estimate
from oodbench.board.resampling import BUNDLES, Side

sim = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/verdicts.py")))
SMALL = {"known": 60, "unknown": 80}


@pytest.mark.parametrize(
    ("world", "noise"),
    [(sim.World(1, **SMALL), 0), (sim.World(3, **SMALL), 0.3), (sim.subjects(10, 1), 0)],
)
def test_intervals_cover_the_truth(world, noise):
    assert (
        min(sim.coverage(world, 0.85, noise, 120).values()) >= 0.92
    )  # 95%, less this test's error


def test_intervals_are_not_needlessly_wide():
    values, low, high = sim.intervals(sim.World(5, **SMALL), 0.85, 0.1, 40)["auroc"]
    assert np.mean(high - low) < 1.4 * 2 * 1.96 * values.std()


@pytest.mark.parametrize("count", [2, 3, 5])
def test_the_jackknife_over_a_few_subjects_is_students_t_on_their_means(count):
    scores = np.random.default_rng(0).normal(size=(count, 7))
    side = Side(scores.ravel(), np.arange(count).repeat(7), np.zeros(scores.size, bool))
    expected = ttest_1samp(scores.mean(axis=1), 0).confidence_interval()
    assert sim.estimate(resampling.mean, [[side]]).interval() == pytest.approx(tuple(expected))


def test_subjects_and_copies_join_into_clusters():
    table = {"id": list("abcdef"), "copy_of": ["", "", "b", "", "", ""], "subject": "xxyyzb"}
    names = clusters_of({name: np.array(list(column)) for name, column in table.items()})
    assert np.unique(names, return_inverse=True)[1].tolist() == [1, 1, 1, 1, 2, 0]


@pytest.mark.parametrize(
    ("seeds", "noises"), [(1, [0]), (2, [0, 0.7]), (5, [0, 0.7])], ids=["one", "two", "five"]
)
def test_equal_rows_are_seldom_told_apart_even_if_some_are_very_noisy(seeds, noises):
    assert sim.false_positives(sim.World(seeds, **SMALL), [0.5] * 6, noises, 120) <= 0.08


@pytest.mark.parametrize(("seeds", "worse"), [(1, 0.85), (2, 0.5), (5, 0.85)])
def test_a_real_lead_is_found_among_very_noisy_rows(seeds, worse):
    assert sim.power(sim.World(seeds), 0.96, worse, 20) >= 0.9


@pytest.mark.parametrize("alpha", [0.02, 0.05])
def test_a_promise_is_seldom_broken_by_chance(alpha):
    assert sim.broken(sim.World(1, fresh=1), 200, alpha) <= 0.025


def row(*values, clusters=1000.0):
    """A row whose AUROC does not vary over units."""
    influence = np.zeros((len(values), BUNDLES))
    return Estimate(
        tuple(range(len(values))), np.tile(values, (3, 1)), influence, clusters, clusters - 1
    )


def standings(*rows):
    wins = ranks.beats(rows)
    return ranks.tiers(rows, wins), ranks.rank_intervals(wins)


def test_a_noisy_row_lifts_no_other():
    good, fair, noisy = row(0.95, 0.951, 0.949), row(0.8, 0.801, 0.798), row(0.2, 0.95, 0.5)
    assert standings(good, fair, noisy) == ([1, 2, 1], [[1, 2], [2, 3], [1, 3]])
    others = (noisy, good, row(0.5), row(0.5, 0.5, 0.5))
    assert len({ranks.least_leads([good, fair, other])[0, 1] for other in others}) == 1


def test_one_lucky_seed_beats_no_fuller_row_and_can_be_beaten():
    full = [row(mean, mean + 0.001, mean - 0.001) for mean in (0.9, 0.9, 0.7)]
    assert standings(row(0.99), *full, row(0.8))[0] == [1, 1, 1, 2, 2]


def test_ties_share_a_tier_and_a_few_clusters_prove_nothing():
    assert standings(row(1, 1), row(1, 1), row(0.5, 0.5), row(0.5, 0.5))[0] == [1, 1, 2, 2]
    for clusters in (1.0, 3.0):
        assert standings(row(1, clusters=clusters), row(0.5, clusters=clusters))[0] == [1, 1]


@pytest.mark.parametrize(("on_the_rest", "tiers"), [(0.0, [1, 1]), (1.0, [1, 2])])
def test_a_lead_must_hold_without_a_dominant_cluster(on_the_rest, tiers):
    random, copied = np.random.default_rng(0), np.arange(250) < 50
    bundles = np.where(copied, 0, np.arange(250))
    known = Side(random.normal(size=250), np.arange(250), np.zeros(250, bool))
    scores = random.normal(size=250)
    unknown = np.where(copied, 9, scores + on_the_rest), np.where(copied, -9, scores)
    rows = [sim.estimate(resampling.auroc, [[known, Side(u, bundles, copied)]]) for u in unknown]
    assert standings(*rows)[0] == tiers


def test_a_perfect_score_is_not_certain():
    assert row(1.0, clusters=100.0).rate_interval() == (0.97, 1)
