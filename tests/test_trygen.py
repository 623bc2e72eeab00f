import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torch_fidelity import feature_extractor_inceptionv3 as inception
from torchvision.ops import sigmoid_focal_loss

import oodbench as ob
from oodbench.folders import cache_folder
from oodbench.toolkit import checkpoints, exposure
from oodbench.toolkit.exposure import focal_loss
from oodbench_baselines.perceptron import Perceptron
from oodbench_trygen import reconstructor
from oodbench_trygen.fidelity import Fidelity
from oodbench_trygen.monitor import Monitor
from oodbench_trygen.reconstruction import Reconstruction
from oodbench_trygen.scorer import Trygen
from oodbench_trygen.wrapper import Pooling
from oodbench_vision import training
from support import batch_of, cached, unit_table

SMALL = {"name": "trygen", "generator_width": 4, "monitor_width": 4, "latent_dim": 8}
SMALL |= {"monitor_batch_size": 32}
BRIEF = SMALL | {"generator_steps": 4, "monitor_steps": 4}


@pytest.mark.parametrize(
    ("generator", "wrapper"),
    [("biggan", "max"), ("wgan-gp", "average"), ("diffusion", "learnable")],
)
def test_each_generator_learns_to_draw_the_class_and_the_monitor_to_detect(
    pictures, generator, wrapper
):
    trygen = SMALL | {
        "generator": generator,
        "wrapper": wrapper,
        "layers": ["hidden.0", "features"],
    }
    report = ob.run(pictures, add=trygen | {"generator_steps": 100, "monitor_steps": 100})
    (result,) = report["trygen"].results
    assert result.scorer_report["accuracy on generated images"] > 0.8
    assert result.metrics["auroc/seen"] > 0.95
    page = Path("leaderboard/README.md").read_text(encoding="utf-8")
    (link,) = re.findall(r"!\[.*\]\((.*)\)", page)
    assert Image.open(Path("leaderboard", link)).size == (16 * 14 + 2, 2 * 14 + 2)


@pytest.mark.parametrize("generator", ["biggan", "wgan-gp", "diffusion"])
@pytest.mark.parametrize("shape", [(3, 32, 32), (1, 28, 20)])
def test_a_drawing_depends_on_its_own_image_alone(generator, shape):
    model, images = Perceptron([int(np.prod(shape)), 8], 3).eval(), torch.rand(5, *shape)
    settings = Reconstruction(generator=generator, generator_width=4)
    network = reconstructor.Reconstructor(settings, model, images).eval()
    together = network(model, images)
    assert together.shape == images.shape
    assert 0 <= together.min() <= together.max() <= 1
    assert torch.allclose(network(model, images[3:4]), together[3:4], atol=1e-5)


def test_a_score_does_not_depend_on_its_batch(pictures, monkeypatch):
    ob.run(pictures, add=BRIEF)
    monkeypatch.setattr(Trygen, "samples_per_batch", 7)
    monkeypatch.setenv("OODBENCH_CACHE", "another")
    ob.run(pictures, add=BRIEF, out="other")
    scores = unit_table("trygen", out=Path("other"))["score"]
    assert scores == pytest.approx(unit_table("trygen")["score"], abs=1e-4)


def test_rows_and_suites_share_the_generator_and_each_input_matters(pictures, monkeypatch):
    inputs = {
        "all": ["image", "latent", "generated"],
        "a": ["latent", "generated"],
        "b": ["image", "generated"],
    }
    inputs |= {"c": ["image", "latent"], "d": ["image"], "e": ["latent"]}
    rows = [BRIEF | {"inputs": chosen, "as": name} for name, chosen in inputs.items()]
    report = ob.run(pictures, add=rows)
    assert len({tuple(unit_table(name)["score"]) for name in inputs}) == len(inputs)
    assert len(cached("part")) == 2  # the generator, and its quality
    ob.run(pictures, add=BRIEF, set={"dataset.test": 100}, out="fewer")
    assert len(cached("part")) == 2
    ob.run(pictures, add=BRIEF | {"classification_weight": 0.0}, out="changed")
    assert len(cached("part")) == 4
    assert report["b"].results[0].scorer_report == report["all"].results[0].scorer_report
    # A row is the same whether it trained the generator or found it.
    monkeypatch.setenv("OODBENCH_CACHE", "another")
    ob.run(pictures, add=rows[2], out="alone")
    assert unit_table("b", out=Path("alone")) == unit_table("b")


def test_interrupted_training_resumes_and_ends_as_if_undisturbed(pictures, monkeypatch):
    encoder = {
        "name": "timm",
        "model": "test_resnet",
        "epochs": 1,
        "batch_size": 100,
        "flip": False,
    }
    options = {"add": BRIEF, "set": {"encoder": encoder, "shifts": []}}
    ob.run(pictures, out="undisturbed", **options)
    monkeypatch.setenv("OODBENCH_CACHE", "another")
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    calls = dict.fromkeys([training, reconstructor, exposure], 0)
    for module in calls:

        def descend(*arguments, module=module, real=module.descend):
            calls[module] += 1
            if calls[module] == 3:
                raise KeyboardInterrupt
            real(*arguments)

        monkeypatch.setattr(module, "descend", descend)
    for _ in calls:
        with pytest.raises(KeyboardInterrupt):
            ob.run(pictures, **options)
    ob.run(pictures, **options)
    assert list(calls.values()) == [4 + 1, 2 * 4 + 1, 4 + 1]  # only the broken step is repeated
    assert unit_table("trygen") == unit_table("trygen", out=Path("undisturbed"))
    assert not list(cache_folder().glob("*/*.checkpoints"))


def test_a_cut_short_checkpoint_is_ignored(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)

    def steps():
        with checkpoints.kept_in(tmp_path / "kept"):
            return list(checkpoints.resumable(3, torch.nn.Linear(2, 2)))

    assert (steps(), steps()) == ([0, 1, 2], [])
    (file,) = (tmp_path / "kept").iterdir()
    file.write_bytes(file.read_bytes()[:-4])
    assert steps() == [0, 1, 2]


def test_pooling_matches_values_worked_by_hand():
    layer = torch.arange(16.0).view(1, 4, 2, 2)
    assert Pooling("max", 2)(layer).tolist() == [[7, 15]]
    assert Pooling("average", 4)(layer).tolist() == [[1.5, 5.5, 9.5, 13.5]]
    assert Pooling("max", 16)(layer).equal(layer.flatten(1))  # few channels keep their grid


def test_the_focal_loss_matches_torchvisions():
    odds, targets = torch.linspace(-9, 9, 10), torch.tensor([0.0, 1] * 5)
    for focus in (0.0, 2.0):
        expected = sigmoid_focal_loss(odds, targets, alpha=-1, gamma=focus, reduction="mean")
        assert focal_loss(odds, targets, focus).item() == pytest.approx(expected.item())


def test_sampling_is_balanced_whatever_the_sizes():
    def group(value, size):
        return batch_of(logits=torch.full((size, 1), float(value)))

    drawn, network = [], torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Flatten(0))
    network.register_forward_pre_hook(lambda _, inputs: drawn.append(inputs[0]))
    train = SimpleNamespace(inliers=group(0, 10), outliers={"a": group(1, 900), "b": group(2, 3)})
    torch.manual_seed(0)
    exposure.train_on_outliers(
        network, lambda b: [b.logits], train, steps=4, batch_size=1000, learning_rate=0.1, focus=2
    )
    shares = torch.cat(drawn).flatten().long().bincount() / 4000
    assert shares.tolist() == pytest.approx([0.5, 0.25, 0.25], abs=0.03)


def test_input_dropout_removes_whole_images():
    monitor, seen = Monitor({"image", "generated"}, 3, 0, 0, 4, input_dropout=0.5, dropout=0), []
    monitor.branches["images"].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    white = torch.full((200, 3, 8, 8), 255, dtype=torch.uint8)
    monitor(white, white, None, None)
    image, generated = seen[0][:, :3].flatten(1).mean(1), seen[0][:, -3:].flatten(1).mean(1)
    assert set(zip(image.tolist(), generated.tolist(), strict=True)) == {
        (0, 0),
        (0, 1),
        (1, 0),
        (1, 1),
    }


def test_another_networks_figures_are_never_called_fid(monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained: create(name))
    real, distances = torch.randint(256, (200, 1, 8, 8), dtype=torch.uint8), []
    for fake in (real, real // 4):
        fidelity = Fidelity("test_resnet", 32)
        fidelity.add(real, fake)
        figures = fidelity.figures()
        distances.append(figures["Fréchet distance (test_resnet at 32 px)"])
    assert not re.search("FID|IS", " ".join(figures))
    assert abs(distances[0]) < distances[1] / 100


def test_inception_gives_fid_and_is(monkeypatch):
    # The weights are a download, so the network stays random.
    monkeypatch.setattr(inception, "load_state_dict_from_url", lambda *_, **__: {})
    monkeypatch.setattr(inception.FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
    fidelity, resized = Fidelity("inception", 32), []
    fidelity.network.Conv2d_1a_3x3.register_forward_pre_hook(lambda _, x: resized.append(x[0]))
    stripes = torch.tensor([0, 255] * 4, dtype=torch.uint8).expand(2, 3, 8, 8)
    fidelity.add(stripes, stripes.transpose(2, 3))
    assert fidelity.figures() == pytest.approx({"FID": 0, "IS": 1}, abs=0.01)
    # TensorFlow 1 reads column i at i * 8 / 299, with no half-pixel offset and no antialiasing.
    assert resized[0][0, 0, 0, 10] == pytest.approx((255 * 10 * 8 / 299 - 128) / 128, abs=1e-5)


def test_the_sums_in_float64_stay_on_the_cpu(monkeypatch):
    """The meta device stands for a GPU. It holds no values, so what leaves it becomes zeros."""
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained: create(name))
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: torch.zeros(tensor.shape))
    fidelity, images = Fidelity("test_resnet", 32), torch.zeros(2, 3, 8, 8, dtype=torch.uint8)
    fidelity.add(images.to("meta"), images.to("meta"))
    assert next(fidelity.network.parameters()).is_meta
    assert fidelity.distance.real_features_cov_sum.is_cpu
    assert fidelity.distance.fake_features_num_samples == 2
