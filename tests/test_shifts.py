from copy import deepcopy

import pytest
import torch
import torchattacks

import oodbench as ob
from oodbench.toolkit.images import to_bytes
from oodbench_baselines.perceptron import Perceptron
from oodbench_vision.attacks import AutoAttack, Fgsm, Pgd
from oodbench_vision.covariate import Blur, Brightness, Noise, Rotation
from oodbench_vision.deepfool import DeepFool
from oodbench_vision.warping import warp
from support import invent_pictures

ATTACKS = [
    Fgsm(epsilon=24),
    Pgd(epsilon=24, step_size=6),
    DeepFool(),
    AutoAttack(epsilon=24, steps=5, queries=20),
]


@pytest.fixture(scope="module")
def case():
    pixels, labels = invent_pictures(32)
    images, labels = (
        torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous() / 255,
        torch.from_numpy(labels),
    )
    torch.manual_seed(0)
    model = Perceptron([432, 32], 4)
    optimiser = torch.optim.Adam(model.parameters(), 0.003)
    for _ in range(150):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimiser.step()
    optimiser.zero_grad()
    assert model(images).argmax(1).equal(labels)
    return images, labels, model.eval().requires_grad_(False)


@pytest.mark.parametrize("attack", ATTACKS, ids=lambda attack: attack.name)
def test_an_attack_fools_the_model_within_its_bound_and_leaves_no_trace(case, attack):
    images, labels, model = case
    before, results, states = deepcopy(model.state_dict()), [], []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        results.append(attack.apply(images.clone(), labels, model))
        states.append(torch.get_rng_state())
    assert (model(results[0]).argmax(1) != labels).float().mean() > 0.9
    change = (to_bytes(results[0]).int() - to_bytes(images).int()).abs().max()
    assert 0 < change <= getattr(attack, "epsilon", 255)
    assert results[0].equal(results[1])
    assert not states[0].equal(states[2])  # the caller's generator was not reset to a constant
    assert all(value.equal(before[name]) for name, value in model.state_dict().items())
    assert not any(module.training for module in model.modules())
    assert all(parameter.grad is None for parameter in model.parameters())


@pytest.mark.parametrize("attack", [Fgsm, Pgd, AutoAttack])
def test_an_epsilon_of_zero_is_the_identity(case, attack):
    images, labels, model = case
    assert attack(epsilon=0).apply(images.clone(), labels, model).equal(images)


def test_deepfool_takes_the_steps_of_torchattacks_a_batch_at_a_time(case):
    images, labels, model = case
    theirs = torchattacks.DeepFool(model, steps=3, overshoot=0.1)(images, labels)
    ours = DeepFool(steps=3, overshoot=0.1).apply(images.clone(), labels, model)
    assert (ours - images).abs().max() > 0.01
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-5)


def test_autoattack_is_the_librarys_with_its_steps_and_the_class_count_set(case):
    def settings(attacks):
        ignored = ("model", "_attacks")
        return [(type(a), {n: v for n, v in vars(a).items() if n not in ignored}) for a in attacks]

    images, labels, model = case
    theirs = torchattacks.AutoAttack(model, n_classes=4, seed=7)._autoattack.attacks
    assert settings(AutoAttack(steps=10).attack(model, 4, 7).attacks) == settings(theirs)
    assert [a.steps for a in AutoAttack().attack(model, 4, 7).attacks[:3]] == [100] * 3
    # An image that resists goes through all four attacks, and comes back unchanged.
    weak = AutoAttack(epsilon=1, steps=3, queries=10)
    assert weak.apply(images[:3].clone(), labels[:3], model).equal(images[:3])


@pytest.mark.parametrize("shift", [Fgsm(), Noise()], ids=lambda shift: shift.name)
def test_standardised_inputs_are_refused_and_not_clamped(case, shift):
    images, labels, model = case
    with pytest.raises(ob.InputError, match="pixels from 0 to 1"):
        shift.apply(images - 0.5, labels, model)


@pytest.mark.parametrize("kind", [Blur, Brightness, Noise, Rotation])
def test_each_image_gets_the_weakest_level_that_fools_the_model(case, kind):
    images, labels, model = case
    shift = kind(**{"sigma": 20.0} if kind is Blur else {"sigma": 2.0} if kind is Noise else {})
    torch.manual_seed(0)
    alter = shift.alteration(images)
    levels = torch.stack([to_bytes(alter(torch.arange(32), n / 10)) / 255 for n in range(1, 11)])
    fooled = torch.stack([model(level).argmax(1) != labels for level in levels])
    first = fooled.int().argmax(0).where(fooled.any(0), 9)
    torch.manual_seed(0)
    assert torch.allclose(
        shift.apply(images, labels, model), levels[first, torch.arange(32)], atol=0.004
    )
    assert fooled.any()


def test_warping_by_a_quarter_turn_or_whole_pixels_loses_nothing():
    images = torch.rand(2, 3, 8, 8)
    assert torch.allclose(
        warp(images, torch.full((2,), torch.pi / 2)), images.rot90(1, (2, 3)), atol=1e-5
    )
    moved = warp(images, torch.zeros(2), torch.tensor([[2, 2], [1, 1]]))
    assert torch.allclose(moved[..., :-1, :-2], images[..., 1:, 2:], atol=1e-5)


def test_autoattack_aims_at_nine_classes_however_many_there_are(case):
    for classes, targets in ((4, 3), (10, 9), (100, 9)):
        _, apgd, fab, _ = AutoAttack().attack(case[2], classes, 0).attacks
        assert apgd.n_target_classes == fab.n_target_classes == targets


@pytest.mark.parametrize(("steep", "reached"), [(9, 9), (10, 1)])
def test_deepfool_searches_the_ten_likeliest_classes(steep, reached):
    """Class c is c + 1 in rank. The steep one has by far the nearest boundary."""
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(100, 100)).requires_grad_(False)
    slopes = torch.full((100,), 10.0).index_fill(0, torch.tensor(steep), 1000)
    model[1].weight.copy_(slopes.diag())
    model[1].bias.copy_(-torch.arange(100) - slopes / 2)
    altered = DeepFool().apply(torch.full((1, 1, 10, 10), 0.5), torch.tensor([0]), model)
    assert model(altered).argmax() == reached
