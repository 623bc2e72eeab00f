import numpy as np
import pytest

from oodbench.evaluation import first_alarms
from oodbench.metrics import auroc, compute_metrics, ranking_metrics
from oodbench.report import Summary
from oodbench.toolkit.statistics import majority_vote, wilson_interval


def test_fpr95_takes_unknown_as_positive_and_names_the_other_convention():
    metrics = ranking_metrics(np.arange(1.0, 101), np.repeat([200, 50.5], [90, 10]))
    assert metrics["fpr95"] == 0.5
    assert metrics["fpr95_known_positive"] == pytest.approx(0.1)


def test_fpr95_stops_at_exactly_95_percent():
    known = np.arange(1.0, 101)
    assert ranking_metrics(known, np.repeat([200, 0], [95, 5]))["fpr95"] == 0
    assert ranking_metrics(known, np.repeat([200, 0], [94, 6]))["fpr95"] == 1


def test_aupr_both_ways_on_a_90_to_10_case():
    # From the top: 5 unknown, 10 known, 5 unknown, 80 known.
    metrics = ranking_metrics(np.repeat([3, 1], [10, 80]), np.repeat([4, 2], [5, 5]))
    assert metrics["aupr_out"] == pytest.approx(0.5 * 1 + 0.5 * 10 / 20)
    assert metrics["aupr_in"] == pytest.approx(80 / 90 * 1 + 10 / 90 * 90 / 95)


@pytest.mark.parametrize("seed", range(5))
def test_auroc_counts_pairs_with_ties_as_half_at_any_scale(seed):
    rng = np.random.default_rng(seed)
    known, unknown = rng.integers(0, 9, 40) / 7, rng.integers(2, 12, 25) / 7
    by_pairs = (np.sign(unknown[:, None] - known) + 1).mean() / 2
    assert auroc(known, unknown) == pytest.approx(by_pairs)
    assert auroc(1000 * known + 50, 1000 * unknown + 50) == pytest.approx(by_pairs)


def test_constant_scores_are_chance():
    assert auroc(np.ones(7), np.ones(3)) == 0.5


def test_verdicts_worked_by_hand():
    nan = np.nan
    rows = [
        ("calibration", "a", 0, 1, 9.0, 290),
        ("test", "a", 0, 0, 1.0, nan),
        ("test", "a", 0, 0, 2.0, nan),  # equal to the threshold, so accepted
        ("test", "b", 1, 1, 0.0, nan),
        ("test", "b", 1, 0, 3.0, 5000),
        ("test", "x", -1, 0, 4.0, 300),
        ("test", "x", -1, 0, 5.0, 400),
        ("test", "x", -1, 0, 6.0, 800),
        ("test", "y", -1, 1, 1.5, nan),
    ]
    names = ["role", "group", "label", "prediction", "score", "rejected_after@0.1"]
    table = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
    expected = {
        "auroc": 14 / 16,
        "auroc/x": 1,
        "auroc/y": 0.5,
        "accuracy": 0.75,
        "macro_f1": (4 / 5 + 2 / 3) / 2,
        "accuracy_accepted@0.1": 1,
        "macro_f1_accepted@0.1": 1,
        "false_alarm_rate@0.1": 0.25,
        "false_alarm_rate_low@0.1": 0.045587,
        "false_alarm_rate_high@0.1": 0.699358,
        "detection_rate@0.1": 0.75,
        "detection_rate@0.1/x": 1,
        "detection_rate@0.1/y": 0,
        "time_to_rejection_median@0.1": 400,
        "time_to_rejection_mean@0.1": 500,
        "time_to_rejection_p90@0.1": 720,
        "time_to_rejection_median@0.1/y": None,
    }
    metrics = compute_metrics(table, {0.1: [2.0]})
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert compute_metrics(table, {0.1: [-1.0]})["accuracy_accepted@0.1"] is None


def test_wilson_interval_of_no_events():
    assert wilson_interval(0, 10) == pytest.approx((0, 1.959964**2 / (10 + 1.959964**2)))


def test_majority_vote_breaks_ties_towards_the_lowest_class():
    votes = majority_vote(np.array([2, 2, 0, 3, 1, 1, 0, 3, 3]), np.array([3, 2, 1, 3]))
    assert votes.tolist() == [2, 1, 1, 3]


def test_first_alarms_stay_within_their_unit():
    alarms = np.array([0, 1, 1, 0, 0, 1, 0], dtype=bool)
    np.testing.assert_equal(first_alarms(alarms, np.array([3, 2, 2])), [1, np.nan, 0])


def test_summary_uses_the_sample_deviation_and_claims_none_for_one_seed():
    assert Summary.of([1.0, None, 3.0]) == Summary(2.0, 2**0.5, [1.0, None, 3.0])
    assert Summary.of([1.0]).std is None
    assert Summary.of([None]).mean is None
