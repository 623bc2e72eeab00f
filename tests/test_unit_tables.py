import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import rankdata

import oodbench as ob
from oodbench import unit_tables
from oodbench.metrics import compute_metrics
from oodbench.results import read_all

WHOLE_TABLE = Path(__file__).parent / "stored"


@pytest.mark.parametrize("seed", range(6))
def test_shortened_scores_keep_every_order_tie_and_verdict(seed):
    random = np.random.default_rng(seed)
    scores = random.normal(size=20_000) * 10.0 ** random.integers(-9, 9) + [0, 1e6, -1][seed % 3]
    scores[:50], scores[50:60] = scores[100], np.nextafter(scores[200:210], 0)
    thresholds = [np.inf, scores[300], scores.min(), np.median(scores)]
    short = unit_tables.shortened(scores, thresholds)
    assert (rankdata(short) == rankdata(scores)).all()
    assert all(((short > level) == (scores > level)).all() for level in thresholds)
    np.testing.assert_allclose(short, scores, rtol=2**-12)


def test_rows_share_one_list_of_units_which_goes_with_the_last_of_them(small):
    ob.run(small, seeds=[0])
    (shared,) = Path("leaderboard").glob("results/*/units/*")
    for folder in shared.parent.parent.glob("*-*"):
        shutil.rmtree(folder)
    ob.run(small, seeds=[1])
    assert not shared.exists()


def test_a_result_whose_file_holds_the_whole_table_opens():
    (result,), damaged = read_all(WHOLE_TABLE)
    levels = {float(alpha): threshold.levels for alpha, threshold in result.thresholds.items()}
    metrics = compute_metrics(unit_tables.read(result, WHOLE_TABLE), levels)
    assert (damaged, result.unit_list) == ([], "")
    assert {name: metrics[name] for name in result.metrics} == pytest.approx(result.metrics)
