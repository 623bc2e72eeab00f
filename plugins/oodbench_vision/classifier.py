"""A timm network behind its own standardisation, so that attacks work on real pixels."""

from collections import defaultdict
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import timm
import torch
from torch import Tensor, nn

import oodbench as ob
from oodbench.toolkit.images import channels_last, check_shape
from oodbench_vision.blocks import main_blocks


class Classifier(ob.Model):
    """Its inner layers are timm's, under `net`: `net.layer1`, say."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        name: str,
        shape: tuple[int, ...],
        classes: int,
        size: int | None = None,
        dropout: float = 0.0,
        pretrained: bool = False,
    ) -> None:
        super().__init__()
        check_shape(shape)
        net = _create(name, size, pretrained)
        config = net.pretrained_cfg
        self.size = size or (config["input_size"][-1] if config.get("fixed_input_size") else None)
        for statistic in ("mean", "std"):
            self.register_buffer(statistic, torch.tensor(config[statistic]).view(-1, 1, 1).float())
        if dropout:
            _add_dropout(net, dropout)
        self.net, self.shape = net, shape
        try:
            self.head = nn.Linear(self._trim_kernels(shape), classes)
        except (RuntimeError, AssertionError) as error:
            advice = f"try another `size` than {size}" if size else "give it a `size`"
            raise ob.InputError(f"{name} fails on these images; {advice}: {error}") from None
        self.to(memory_format=torch.channels_last)

    @cached_property
    def main_layers(self) -> list[str]:  # type: ignore[override]
        """Finding them takes a pass of the network, so it waits until a scorer asks."""
        was_training, blank = self.training, self.mean.new_zeros(2, *self.shape)
        blocks = main_blocks(self.net, lambda: self.eval().features(blank))
        self.train(was_training)
        return [f"net.{block}" for block in blocks]

    def features(self, inputs: Tensor) -> Tensor:
        if self.size:
            inputs = nn.functional.interpolate(inputs, self.size, mode="bilinear", antialias=True)
        # Broadcasting gives a grey image its three channels.
        features: Tensor = self.net(channels_last((inputs - self.mean) / self.std))
        return features

    @torch.no_grad()
    def _trim_kernels(self, shape: tuple[int, ...]) -> int:
        """Drop the taps that only ever meet padding, and return the number of features.

        Small images shrink to one pixel, where only a kernel's centre counts. The function stays
        the same, and ResNet-18 at 32 x 32 sheds over half of its weights.
        """
        met: dict[nn.Conv2d, set[tuple[int, ...]]] = defaultdict(set)
        with ExitStack() as hooks:
            for layer in self.net.modules():
                if type(layer) is nn.Conv2d:
                    hook = layer.register_forward_pre_hook(lambda m, x: met[m].add(x[0].shape[2:]))
                    hooks.enter_context(hook)
            width: int = self.eval().features(torch.zeros(2, *shape)).shape[1]
        for layer, sizes in met.items():
            row, column = centre = (layer.kernel_size[0] // 2, layer.kernel_size[1] // 2)
            plain = (layer.padding, layer.dilation, layer.padding_mode) == (centre, (1, 1), "zeros")
            if sizes == {(1, 1)} and plain and all(side % 2 for side in layer.kernel_size):
                layer.weight = nn.Parameter(layer.weight[:, :, row, column, None, None].clone())
                layer.kernel_size, layer.padding = (1, 1), (0, 0)
        self.train()
        return width


def _create(name: str, size: int | None, pretrained: bool) -> Any:
    if ":" not in name:  # "hf-hub:" and "local-dir:" name a place, not one of timm's own models
        if not timm.is_model(name.removeprefix("timm/")):
            raise ob.InputError(f"timm has no model {name!r}; timm.list_models() names them")
        name = name.removeprefix("timm/")
    options: dict[str, Any] = {"img_size": size} if size and _takes_one_size(name) else {}
    return timm.create_model(name, pretrained=pretrained, num_classes=0, **options)


def _takes_one_size(name: str) -> bool:
    """True for a model, such as a ViT, that is built for the size of its images."""
    if ":" not in name:
        config = timm.models.get_pretrained_cfg(name)
        return bool(config and config.fixed_input_size)
    with torch.random.fork_rng(devices=[]):  # timm reads a place's settings only to build a model
        net: Any = timm.create_model(name, pretrained=False)
    return bool(net.pretrained_cfg.get("fixed_input_size"))


def _add_dropout(net: nn.Module, rate: float) -> None:
    for parent in list(net.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.ReLU):
                setattr(parent, name, nn.Sequential(child, nn.Dropout2d(rate)))
