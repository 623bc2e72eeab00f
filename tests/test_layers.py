"""Inner layers keep their channels, however a library lays them out."""

from collections import OrderedDict
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torchvision import models
from torchvision.models.convnext import CNBlockConfig

import oodbench as ob
from oodbench.toolkit.layers import as_map, with_map
from oodbench_adapters.detectors import PytorchOod
from oodbench_adapters.encoders import Module
from oodbench_adapters.stored import check_logits
from oodbench_adapters.wrapped import Wrapped
from oodbench_trygen.wrapper import read
from oodbench_vision.encoders import Timm
from support import batch_of

SHAPE = (3, 32, 32)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def swin(width):
    return models.SwinTransformer([4, 4], width, [1, 1], [1, 2], [4, 4], num_classes=3)


def vit(width):
    net = models.VisionTransformer(32, 8, 2, 1, width, 8, num_classes=3)
    nn.init.normal_(net.heads.head.weight)  # it starts at zero
    return net


def convnext():
    return models.ConvNeXt([CNBlockConfig(8, None, 2)], num_classes=3)


def densenet():
    return models.DenseNet(8, (2,), 8, num_classes=3)


def wrapped(net, **settings):
    return Wrapped(net.eval(), SHAPE, 3, Module(model="net:Net", weights="w.pt", **settings))


# In the second Swin and ViT, and in ConvNeXt, the sizes alone cannot tell the axes apart.
LAYOUTS = [
    (lambda: swin(12), "features.1", 3),
    (lambda: swin(8), "features.1", 3),
    (lambda: swin(8), "features.0", 3),
    (lambda: vit(12), "encoder.layers.encoder_layer_0", 2),
    (lambda: vit(17), "encoder.layers.encoder_layer_0", 2),
    (convnext, "features.1", 1),
    (densenet, "features.denseblock1", 1),  # its last convolution is as wide as its map
]


@pytest.mark.parametrize(("make", "layer", "axis"), LAYOUTS)
def test_trygen_and_a_feature_layer_pool_over_space(make, layer, axis):
    model, images = wrapped(make(), feature_layer=layer), torch.rand(2, *SHAPE)
    features, (output,) = model.trace_layers(images, [f"net.{layer}"])
    expected = output.movedim(axis, 1).flatten(2)
    torch.testing.assert_close(features, expected.mean(dim=2))
    (maps,) = read(wrapped(model.net), images, [f"net.{layer}"]).maps
    torch.testing.assert_close(maps.flatten(2), expected)


def test_a_class_token_is_found_to_be_what_the_head_takes():
    model, images = wrapped(vit(12), feature_layer="encoder"), torch.rand(2, *SHAPE)
    torch.testing.assert_close(model.head(model.features(images)), model.net(images))


def test_a_layer_of_windows_and_not_of_samples_is_refused():
    model = Timm(model="swin_tiny_patch4_window7_224", size=64).build(SHAPE, 3).eval()
    images = torch.rand(2, *SHAPE)
    assert [m.shape[1] for m in read(model, images, model.main_layers).maps] == [96, 192, 384, 768]
    with pytest.raises(ob.InputError, match="has the samples first"):
        read(model, images, ["net.layers.0.blocks.0.attn"])


@pytest.mark.parametrize("pack", [lambda x: (x, None), lambda x: [x], lambda x: OrderedDict(a=x)])
def test_a_map_goes_back_into_what_the_layer_returned(pack):
    tokens = torch.rand(2, 5, 7)
    doubled = with_map(pack(tokens), -1, 2 * as_map(pack(tokens), -1))
    assert type(doubled) is type(pack(tokens))
    assert as_map(doubled, -1).equal(2 * tokens.transpose(1, 2)[..., None])


def fitted(model, detector, layers=()):
    """The detector, after it has fitted and scored."""
    images = torch.rand(6, *SHAPE)
    train = batch_of(images, model.eval().requires_grad_(False), torch.arange(6) % 3)
    scorer = PytorchOod(detector=detector, layers=list(layers))
    scorer.fit(train)
    scores = scorer.score(batch_of(torch.rand(3, *SHAPE), model))
    assert scores.isfinite().all()
    return scorer._detector


@pytest.mark.parametrize(
    ("make", "layers", "widths"),
    [
        (lambda: swin(12), ["net.features.1", "net.features.3"], [12, 24]),
        (lambda: vit(12), ["net.conv_proj", "net.encoder.layers.encoder_layer_0"], [12, 12]),
    ],
)
def test_pytorch_ood_gets_the_channels(make, layers, widths):
    model = wrapped(make())
    assert [mean.shape[1] for mean in fitted(model, "MultiMahalanobis", layers).mu] == widths
    assert [least[0].shape[1] for least in fitted(model, "Gram", layers).feature_min] == widths
    assert [len(layer.counts) for layer in fitted(model, "NACUE", layers)._stats] == widths
    assert fitted(model, "RankFeat", layers).backbone(torch.rand(1, *SHAPE)).shape[1] == widths[-1]


@pytest.mark.parametrize(
    ("name", "size"), [("hrnet_w18_small", 64), ("pit_ti_224", 64), ("coat_tiny", 64)]
)
def test_default_layers_serve_where_timms_list_does_not(name, size):
    model = Timm(model=name, size=size).build(SHAPE, 3).eval()
    maps = read(model, torch.rand(2, *SHAPE), model.main_layers).maps
    assert len(maps) >= 2
    assert not any(one.equal(other) for one, other in pairwise(maps))
    # RankFeat changes the last of them, so the logits must depend on it.
    detector, images = fitted(model, "RankFeat"), torch.rand(2, *SHAPE)
    assert not torch.allclose(detector.predict(images), -model(images).logsumexp(dim=1))


HEADLESS = """
from torch import nn
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(4, 8)
    def forward(self, x):
        return {}
"""


@pytest.mark.parametrize("returned", ["self.body(x).relu()", "dict(hidden=self.body(x))"])
def test_a_module_with_no_head_is_told_of_the_probe_and_runs_with_it(write, returned):
    write("net.py", HEADLESS.format(returned))
    torch.save(nn.ModuleDict({"body": nn.Linear(4, 8)}).state_dict(), "w.pt")
    y = np.arange(400) % 4
    x = 5 * np.eye(4)[y] + np.random.default_rng(0).normal(0, 0.3, (400, 4))
    split = np.where((np.arange(400) < 200) & (y < 3), "train", "test")
    np.savez("data.npz", x=x, y=y, split=split)
    dataset = {"name": "arrays", "path": "data.npz", "known": [0, 1, 2]}
    encoder = {"name": "module", "model": "net:Net", "weights": "w.pt"}
    with pytest.raises(ob.InputError, match="write `head: linear-probe`"):
        ob.run(dataset=dataset, encoder=encoder, scorers=["msp"])
    encoder["head"] = "linear-probe"
    report = ob.run(dataset=dataset, encoder=encoder, scorers=["msp", "odin", "fdbd"])
    assert not report.failures
    assert report["msp"].metrics["accuracy"].mean == 1
    assert report["msp"].metrics["auroc"].mean > 0.9


def test_small_logits_of_a_linear_layer_are_not_taken_for_probabilities():
    net = nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, 3))
    nn.init.zeros_(net[1].weight)
    net[1].bias.data = torch.tensor([0.9, 0.5, 0.1])
    images, labels = torch.rand(3, *SHAPE), torch.zeros(3, dtype=torch.long)
    validation = SimpleNamespace(pieces=lambda: [images], labels=labels, classes=3)
    assert check_logits(wrapped(net), validation) == {"validation_accuracy": 1}
