"""Our own scorer, on invented runs that are unlike NPPAD's."""

import numpy as np
import pytest

import oodbench as ob
from support import metrics_of

STEPS = 40
TIME = np.linspace(0, 1, STEPS)[:, None]
CHANNEL = np.eye(4)


def figures(courses, offsets=0.0, change=lambda x: x, **options):
    """The AUROC on each class but a and b. A run is its class's course, scaled, with noise."""
    random, labels = np.random.default_rng(0), np.repeat(list(courses), 40)
    x = [courses[label] * random.uniform(0.8, 1.2) + np.zeros((STEPS, 4)) for label in labels]
    x = x + random.normal(0, 0.1, (len(x), STEPS, 4)) + random.normal(0, offsets, (len(x), 1, 4))
    np.savez("runs.npz", x=change(x), y=labels)
    dataset = {"name": "arrays", "path": "runs.npz", "known": ["a", "b"], "window": 5}
    report = ob.run(
        dataset=dataset,
        encoder={"name": "mlp", "steps": 1},
        scorers={"name": "timeline", **options},
    )
    return {name: metrics_of(report)["timeline"][f"auroc/{name}"][0] for name in list(courses)[2:]}


RAMPS = {"a": 3 * TIME * CHANNEL[0], "b": 3 * TIME * CHANNEL[1]}
FAULTS = {
    "new channel": 3 * TIME * CHANNEL[2],
    "one more channel": RAMPS["a"] + (TIME > 0.5) * CHANNEL[3],
    "backwards in time": RAMPS["a"][::-1] - RAMPS["a"][-1],
    "nothing happens": 0 * CHANNEL[0],
}


@pytest.mark.parametrize("offsets", [0, 5])
def test_it_finds_other_courses_whatever_each_runs_offset(offsets):
    assert min(figures(RAMPS | FAULTS, offsets).values()) > (0.8 if offsets else 0.9)


def test_it_finds_classes_that_differ_in_level_alone():
    levels = {"a": CHANNEL[0], "b": CHANNEL[1], "elsewhere": CHANNEL[2], "higher": 3 * CHANNEL[0]}
    assert min(figures(levels).values()) > 0.9


def test_units_and_idle_channels_do_not_matter():
    plain = figures(RAMPS | FAULTS)
    assert figures(RAMPS | FAULTS, change=lambda x: 1e4 + x * [1e3, 1, 1e-3, 1]) == pytest.approx(
        plain, abs=0.01
    )
    padded = figures(RAMPS | FAULTS, change=lambda x: np.dstack([x, x[..., 0], 0 * x[..., 0]]))
    assert min(padded.values()) > 0.9
