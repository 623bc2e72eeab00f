import json
from copy import deepcopy

import pytest
import timm
import torch
from safetensors.torch import save_file

import oodbench as ob
from oodbench_trygen.wrapper import read
from oodbench_vision.classifier import Classifier
from oodbench_vision.encoders import ResNet, Timm
from oodbench_vision.training import cosine_regulariser


@pytest.mark.parametrize(("depth", "width"), [(18, 512), (34, 512), (50, 2048), (101, 2048)])
def test_each_resnet_exposes_its_four_blocks(depth, width):
    model = ResNet(depth=depth).build((3, 32, 32), 7).eval()
    features, layers = model.trace_layers(torch.rand(2, 3, 32, 32), model.main_layers)
    assert (features.shape, model.head(features).shape) == ((2, width), (2, 7))
    assert [layer.shape[-1] for layer in layers] == [8, 4, 2, 1]


def test_the_model_gives_gradients_for_each_image_through_vmap():
    model, images = ResNet().build((3, 32, 32), 4).eval(), torch.rand(2, 3, 32, 32)
    each = torch.vmap(torch.func.grad(lambda image: model(image[None])[0, 0]))(images)
    (together,) = torch.autograd.grad(model(images.requires_grad_())[:, 0].sum(), images)
    torch.testing.assert_close(each, together)


def test_dropout_acts_only_in_training():
    model, images = ResNet(dropout=0.2).build((1, 16, 16), 3), torch.rand(4, 1, 16, 16)
    assert not model.train()(images).equal(model(images))
    assert model.eval()(images).equal(model(images))


@pytest.mark.parametrize("side", [32, 64])
def test_trimming_kernels_keeps_the_function(side):
    torch.manual_seed(0)
    whole = timm.create_model("resnet18", num_classes=0, zero_init_last=False).eval()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timm, "create_model", lambda *_, **__: deepcopy(whole))
        model = ResNet().build((3, side, side), 2).eval()
    images = torch.rand(3, 3, side, side)
    expected = whole((images - model.mean) / model.std)
    assert torch.allclose(model.features(images), expected, atol=1e-4 * expected.max().item())
    sizes = [sum(p.numel() for p in net.parameters()) for net in (model.net, whole)]
    assert sizes[0] < sizes[1] / 2 if side == 32 else sizes[0] == sizes[1]


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "vit_tiny_patch16_224", "size": 32},
        {"model": "mobilenetv3_small_050"},
        {"model": "convnext_atto"},
        {"model": "timm/resnet10t.c3_in1k"},
    ],
)
def test_timm_models_of_other_designs_work_with_their_inner_layers(settings):
    model = Timm(**settings).build((3, 32, 32), 5).eval()
    reading = read(model, torch.rand(2, 3, 32, 32), model.main_layers)
    assert [layer.ndim for layer in reading.maps] == [4] * 4
    assert reading.logits.shape == (2, 5)


def test_faults_name_their_cause(small, pictures):
    with pytest.raises(ob.InputError, match=r"takes images .* the samples are \(64,\)"):
        ob.run(small, set={"encoder": "resnet"})
    with pytest.raises(ob.InputError, match="timm has no model 'resnot18'"):
        ob.run(pictures, set={"encoder": {"name": "timm", "model": "resnot18"}})


def test_the_cosine_regulariser_matches_a_value_worked_by_hand():
    features = torch.tensor([[2.0, 0], [3, 4], [0, 5]])
    expected = (0 + 0.8) / 2 - 0.6
    assert cosine_regulariser(features, torch.tensor([0, 0, 1])).item() == pytest.approx(expected)


def test_a_resnet_learns_with_every_option_on(pictures):
    encoder = {
        "name": "resnet",
        "epochs": 3,
        "batch_size": 32,
        "dropout": 0.05,
        "cosine_weight": 0.1,
    }
    encoder |= {"flip": False, "translate": 1, "rotate": 5.0, "cycles": 2}
    report = ob.run(pictures, set={"encoder": encoder, "shifts": []})
    assert report["msp"].metrics["accuracy"].mean > 0.7
    assert not report["msp"].results[0].pretrained


def test_pretrained_weights_are_loaded_and_the_row_says_so(pictures, monkeypatch):
    create = timm.create_model

    def fetch(name, pretrained, **options):
        model = create(name, **options)
        if pretrained:
            torch.nn.init.zeros_(model.conv1.weight)  # so that every image gets one score
        return model

    monkeypatch.setattr(timm, "create_model", fetch)
    encoder = {"name": "timm", "model": "resnet18", "pretrained": True, "epochs": 0}
    report = ob.run(pictures, set={"encoder": encoder, "shifts": []})
    assert report["msp"].metrics["auroc"].mean == 0.5
    assert any("pretrained on other data" in note for note in report.notes)


def test_with_no_epochs_the_head_is_a_fitted_probe(pictures, monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **rest: create(name, **rest))
    encoder = {"name": "timm", "model": "test_vit", "size": 32, "pretrained": True, "epochs": 0}
    report = ob.run(pictures, set={"encoder": encoder, "shifts": []})
    assert report["msp"].metrics["accuracy"].mean > 0.8  # a random head gets 0.25


def test_a_vit_from_a_folder_takes_another_size(tmp_path):
    saved = timm.create_model("test_vit")
    save_file(saved.state_dict(), tmp_path / "model.safetensors")
    config = {"architecture": "test_vit", "pretrained_cfg": saved.pretrained_cfg}
    (tmp_path / "config.json").write_text(json.dumps(config))
    model = Classifier(f"local-dir:{tmp_path}", (3, 12, 12), 5, size=32, pretrained=True)
    assert model(torch.rand(2, 3, 12, 12)).shape == (2, 5)
    assert model.net.patch_embed.num_patches == 4
    assert model.net.cls_token.equal(saved.cls_token)
