import math

import numpy as np
import pytest

from oodbench_baselines.calibrators import Percentile, TrainingConditional
from oodbench_scope.conformal import Conformal, ConformalMargin


def ranks(count):
    return np.random.default_rng(0).permutation(np.arange(1.0, count + 1))


@pytest.mark.parametrize(
    ("units", "alpha", "rank"),
    [(149, 0.18, 123), (142, 0.007, 142), (142, 0.05, 136), (19, 0.05, 19)],
)
def test_conformal_rank(units, alpha, rank):
    assert Conformal().threshold(ranks(units), alpha).value == rank


def test_too_few_units_give_an_infinite_threshold_and_say_how_many_are_needed():
    threshold = Conformal().threshold(ranks(142), 0.0066)
    assert threshold.value == math.inf
    assert "needs 151 calibration units and there are 142" in threshold.note
    assert Conformal().threshold(ranks(150), 0.0066).value == math.inf
    assert Conformal().threshold(ranks(151), 0.0066).value == 151


def test_p_values_reject_exactly_what_the_threshold_rejects():
    rng = np.random.default_rng(1)
    calibration, scores = rng.integers(0, 30, 99) * 1.0, np.arange(-1.0, 32, 0.5)
    for alpha in (0.005, 0.01, 0.1, 0.33):
        rejected = scores > Conformal().threshold(calibration, alpha).value
        np.testing.assert_equal(Conformal().p_values(calibration, scores) <= alpha, rejected)


def test_margin_worked_value():
    assert ConformalMargin().margin(13, 142) == pytest.approx(1.463196, abs=1e-6)
    assert ConformalMargin().margin(0, 142) == 1


def test_margin_averages_what_the_paper_reports():
    rng, calibrator = np.random.default_rng(0), ConformalMargin()
    margins = [calibrator.threshold(rng.random(142), 0.05).details["margin"] for _ in range(500)]
    assert np.mean(margins) == pytest.approx(1.53, abs=0.03)


def test_margin_is_not_inflated_by_units_that_come_sorted():
    assert ConformalMargin().threshold(np.arange(142.0), 0.05).details["margin"] < 2.2


@pytest.mark.parametrize("alpha", [0.01, 0.05, 0.2])
@pytest.mark.parametrize("calibrator", [Conformal(), ConformalMargin()], ids=lambda c: c.name)
def test_guarantee_in_simulation(calibrator, alpha):
    # With uniform scores, a threshold t has a false-alarm rate of exactly 1 - t.
    rng = np.random.default_rng(7)
    thresholds = [calibrator.threshold(rng.random(199), alpha).value for _ in range(1500)]
    rates = 1 - np.minimum(thresholds, 1)
    error = 3 * rates.std() / len(rates) ** 0.5
    if calibrator.name == "conformal":
        assert rates.mean() == pytest.approx(alpha, abs=error)  # tight, as 200 alpha is whole
    else:
        assert alpha / 3 < rates.mean() < alpha - error


@pytest.mark.parametrize("calibrator", [Conformal(), ConformalMargin()], ids=lambda c: c.name)
def test_guarantee_holds_with_tied_scores(calibrator):
    rng = np.random.default_rng(3)
    draws = rng.integers(0, 12, (500, 300)) * 1.0
    rates = [(row[100:] > calibrator.threshold(row[:100], 0.1).value).mean() for row in draws]
    assert 0 < np.mean(rates) <= 0.1


def test_training_conditional_keeps_its_promise_where_the_percentile_does_not():
    # For uniform scores, the false-alarm rate of a threshold t is exactly 1 - t.
    draws = np.random.default_rng(0).random((2000, 142))
    promised, plain = TrainingConditional(delta=0.1), Percentile()
    broken = [
        np.mean([1 - c.threshold(d, 0.05).value > 0.05 for d in draws]) for c in (promised, plain)
    ]
    assert 0.05 < broken[0] <= 0.1  # 0.072 in theory; one rank lower would give 0.157
    assert broken[1] > 0.5


def test_training_conditional_says_how_many_units_it_needs():
    assert TrainingConditional().threshold(ranks(59), 0.05).value == 59
    threshold = TrainingConditional().threshold(ranks(58), 0.05)
    assert threshold.value == math.inf
    assert "needs 59 calibration units and there are 58" in threshold.note
