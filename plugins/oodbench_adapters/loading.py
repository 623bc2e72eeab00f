"""Builds a user's network and reads its weights, without running anything that a file holds."""

import inspect
import pickle
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_type_hints

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.modules.utils import consume_prefix_in_state_dict_if_present

import oodbench as ob

CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model", "net")


def trained_network(path: str, arguments: Mapping[str, Any], weights: Path) -> nn.Module:
    try:
        maker = pkgutil.resolve_name(path)
    except AttributeError as error:
        raise ob.InputError(f"model: {error}") from None
    # A suite is data, so it may not have just any function called with its arguments.
    made = get_type_hints(maker).get("return") if inspect.isfunction(maker) else maker
    if not (isinstance(made, type) and issubclass(made, nn.Module)):
        raise ob.InputError(
            f"model: {path} should be a subclass of torch.nn.Module, or a function that is "
            "annotated to return one, as in `def make() -> nn.Module`"
        )
    try:
        inspect.signature(maker).bind(**arguments)
    except TypeError as error:
        raise ob.InputError(f"arguments: {path}: {error}") from None
    network: nn.Module = maker(**arguments)
    state = read_weights(weights)
    # DataParallel, torch.compile and Lightning each put a word before every name.
    for prefix in ("module.", "_orig_mod.", "model."):
        if state.keys().isdisjoint(network.state_dict()):
            consume_prefix_in_state_dict_if_present(state, prefix)
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        raise ob.InputError(f"{weights}: does not fit {path}: {error!s:.300}") from None
    return network.float().eval()


def read_weights(file: Path) -> dict[str, Tensor]:
    advice = "save the weights alone, as with torch.save(model.state_dict(), FILE)"
    if not file.is_file():
        raise ob.InputError(f"{file}: no such file")
    try:
        if file.suffix.lower() == ".safetensors":
            return load_file(file)
        state = torch.load(file, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, SafetensorError):
        raise ob.InputError(f"{file}: is damaged, or holds more than weights; {advice}") from None
    if isinstance(state, Mapping):
        inner = (state[key] for key in CHECKPOINT_KEYS if isinstance(state.get(key), Mapping))
        state = next(inner, state)
    if not (isinstance(state, Mapping) and all(isinstance(t, Tensor) for t in state.values())):
        raise ob.InputError(f"{file}: holds no state dict; {advice}")
    return dict(state)
