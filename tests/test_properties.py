"""What must hold for any suite, split, scores and calibration set. The examples are seeded."""

import json
import math
from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import oodbench as ob
from oodbench.folders import cache_folder
from oodbench.metrics import ranking_metrics
from oodbench.suite import load_suites
from oodbench.suite_file import KEYS
from oodbench.suite_yaml import parse_yaml
from oodbench.toolkit.splits import standard_split
from oodbench.units import ROLES
from oodbench_baselines.calibrators import Percentile, TrainingConditional
from oodbench_scope.conformal import Conformal, ConformalMargin


def seeded(examples=100):
    return settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=examples,
        suppress_health_check=list(HealthCheck),
    )


WORDS = ["name", "as", "grid", "tune", "tune_on", "scorers", "k", "dim", "known", "alpha", "rows"]
WORDS += ["knn", "msp", "combine", "mlp", "digits", "noise", "oms", "quickstart", "", "~x", "a\0b"]
TEXT = st.sampled_from(WORDS) | st.text(max_size=4)
DATA = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)
YAML_PIECES = [
    *"[]{}:,-?&*#|>'\"\n\t %@`ab1",
    ": ",
    "- ",
    "<<",
    "&a ",
    "*a",
    "---\n",
    "%YAML 1.3\n",
]
YAML_PIECES += [
    f"!!{tag} " for tag in ("int", "float", "bool", "set", "omap", "timestamp", "binary")
]
SCORES = st.lists(st.integers(-5, 5) | st.integers(-(10**6), 10**6), min_size=1, max_size=40).map(
    lambda values: np.array(values, float)
)
ALPHAS = st.integers(1, 999).map(lambda thousandths: thousandths / 1000)


@seeded(600)
@given(st.lists(st.sampled_from(YAML_PIECES), max_size=10).map("".join) | st.binary(max_size=10))
def test_any_text_is_parsed_or_refused(text):
    try:
        parse_yaml(text, "suite.yaml")
    except ob.InputError as error:
        assert str(error).startswith("suite.yaml")


@seeded()
@given(DATA)
def test_json_is_read_as_itself(value):
    text = json.dumps(value, ensure_ascii=False)
    if text.isprintable():
        assert parse_yaml(text, "suite.yaml") == value


@seeded(150)
@given(st.dictionaries(st.sampled_from(KEYS), DATA, min_size=1, max_size=1))
def test_any_suite_is_loaded_or_refused_by_its_files_name(changes):
    Path("any.yaml").write_text(json.dumps({"extends": "quickstart"} | changes))
    try:
        suites = load_suites("any.yaml")
    except ob.InputError as error:
        assert "any.yaml" in str(error) or "no such plugin file" in str(error)
    else:
        assert all(suite.methods and suite.seeds for suite in suites)


@seeded(15)
@given(*[st.sets(st.integers(1, 50), min_size=1, max_size=3).map(sorted)] * 2)
def test_a_grid_gives_each_combination_once(ks, dims):
    grids = {"scorers": [{"name": "knn", "grid": {"k": ks}}], "encoder": {"grid": {"dim": dims}}}
    found = [
        (method.scorer.parameters["k"], suite.encoder.parameters["dim"])
        for suite in load_suites({"extends": "quickstart"} | grids)
        for method in suite.methods.values()
    ]
    assert sorted(found) == list(product(ks, dims))


PLACES = st.lists(
    st.sampled_from(["..", "/", "\\", ".", "~", "C:", "up", "é", "*", "CON"]), min_size=1
)


@seeded(12)
@given(st.lists(PLACES.map("".join), min_size=4, max_size=4, unique=True))
def test_no_name_writes_outside_the_output_and_cache_folders(tmp_path, names):
    suite, row, known, unknown = names
    labels = np.repeat([known, "plain", unknown], 20)
    np.savez("data.npz", x=np.random.default_rng(0).normal(size=(60, 3)), y=labels)
    out, around = tmp_path / "a" / "b" / "out", set(tmp_path.parent.iterdir())
    report = ob.run(
        {"name": suite},
        dataset={
            "name": "arrays",
            "path": "data.npz",
            "known": [known, "plain"],
            "relabel": {unknown: unknown},
        },
        encoder={"name": "mlp", "steps": 2},
        scorers=[{"name": "msp", "as": row}],
        out=out,
    )
    assert [each.method for each in report.rows] == [row]
    written = {f for f in tmp_path.rglob("*") if f.is_file() and f.name != "data.npz"}
    assert all(f.is_relative_to(out) or f.is_relative_to(cache_folder()) for f in written)
    assert all(f.parents[3] == out for f in written if f.name.startswith("seed-"))
    assert set(tmp_path.parent.iterdir()) == around


@seeded()
@given(st.lists(st.integers(4, 30), min_size=3, max_size=5), st.integers(0, 2**32 - 1))
def test_a_split_deals_each_unit_once_whatever_their_order(sizes, seed):
    groups = np.repeat(list("abcde")[: len(sizes)], sizes)
    rows, known = np.random.default_rng(seed).normal(size=(len(groups), 2)), ["a", "b"]

    def split(order, rows):
        units = ob.Units(rows=rows[order], ids=list(map(str, order)), groups=groups[order].tolist())
        found = standard_split(units, known, seed)
        found.check(units)
        return found, {role: sorted(order[found.role(role)]) for role in ROLES}

    first, roles = split(np.arange(len(rows)), rows)
    assert sorted(unit for members in roles.values() for unit in members) == list(range(len(rows)))
    assert all(set(groups[roles[role]]) <= set(known) for role in ROLES[:3])
    assert all(set(groups[roles[role]]) == set(known) for role in ROLES[:2])
    assert 0 <= np.isin(groups[roles["test"]], known).sum() - len(roles["calibration"]) <= 1
    # Neither the order of the units nor the values of those outside train have any say.
    changed = np.where(np.isin(np.arange(len(rows)), roles["train"])[:, None], rows, 1e6)
    second, again = split(np.random.default_rng(seed).permutation(len(rows)), changed)
    assert again == roles
    assert np.allclose([second.centre, second.scale], [first.centre, first.scale])


@seeded()
@given(st.lists(st.integers(1, 12), min_size=1, max_size=5), st.integers(1, 5), st.data())
def test_any_choice_of_windows_is_cut_from_its_own_runs(lengths, window, data):
    lengths, nobody = [window, *lengths], np.arange(0)
    rows, ids = np.arange(sum(lengths), dtype=float)[:, None], list(map(str, range(len(lengths))))
    units = ob.Units(rows=rows, ids=ids, groups=["a"] * len(ids), lengths=lengths)
    roles = dict.fromkeys(ROLES, nobody) | {"train": np.arange(len(ids))}
    samples = ob.Samples(units, ob.Split(classes=["a"], window=window, **roles), "train")
    runs = np.split(rows, np.cumsum(lengths))
    windows = [run[n : n + window] for run in runs for n in range(len(run) - window + 1)]
    chosen = data.draw(st.lists(st.integers(0, len(windows) - 1), min_size=1))
    assert np.array_equal(samples.inputs(chosen), np.array(windows)[chosen])


@seeded()
@given(SCORES, SCORES)
def test_ranking_metrics_are_their_definitions(known, unknown):
    def precision(positives, negatives):
        hits, misses = ((side >= positives[:, None]).sum(1) for side in (positives, negatives))
        return np.mean(hits / (hits + misses))

    def false_positives(positives, negatives):
        level = max(s for s in positives if 20 * (positives >= s).sum() >= 19 * len(positives))
        return np.mean(negatives >= level)

    expected = {
        "auroc": np.mean(np.sign(unknown[:, None] - known) + 1) / 2,
        "aupr_out": precision(unknown, known),
        "aupr_in": precision(-known, -unknown),
        "fpr95": false_positives(unknown, known),
        "fpr95_known_positive": false_positives(-known, -unknown),
    }
    assert ranking_metrics(known, unknown) == pytest.approx(expected)
    assert ranking_metrics(known[::-1] * abs(known[::-1]), unknown * abs(unknown)) == pytest.approx(
        expected
    )
    assert ranking_metrics(unknown, known)["auroc"] == pytest.approx(1 - expected["auroc"])


@seeded()
@given(SCORES, ALPHAS)
def test_conformal_rejects_at_most_alpha_of_exchangeable_scores(scores, alpha):
    """Each score in turn is the test one, which is every way that they could have been dealt."""
    calibrator, rejected = Conformal(), 0
    for position, score in enumerate(scores):
        rest = np.delete(scores, position)
        verdict = score > calibrator.threshold(rest, alpha).value
        assert verdict == (calibrator.p_values(rest, np.array([score]))[0] <= alpha)
        rejected += verdict
    allowed = math.floor(Fraction(str(alpha)) * len(scores))
    assert rejected == allowed if len(set(scores)) == len(scores) else rejected <= allowed


@pytest.mark.parametrize("kind", [Conformal, ConformalMargin, TrainingConditional, Percentile])
@seeded(50)
@given(SCORES, ALPHAS, ALPHAS)
def test_a_threshold_falls_with_alpha_and_follows_the_scores_scale(kind, scores, one, other):
    strict, lax = (kind().threshold(scores, alpha).value for alpha in sorted([one, other]))
    assert strict >= lax >= scores.min()
    assert kind().threshold(4 * scores + 8, max(one, other)).value == pytest.approx(4 * lax + 8)
    if kind.guaranteed:
        assert lax >= Conformal().threshold(scores, max(one, other)).value
