"""Stores tensors as safetensors."""

from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import load_file, save
from torch import Tensor, contiguous_format, nn


def save_tensors(
    tensors: Mapping[str, Tensor], file: Path, facts: dict[str, str] | None = None
) -> None:
    # Copies, because safetensors refuses tied or channels-last weights.
    copies = {n: t.cpu().clone(memory_format=contiguous_format) for n, t in tensors.items()}
    # Its own writer hides a full disk's error number, and keeps the file from other users.
    file.write_bytes(save(copies, facts))


def load_weights(network: nn.Module, file: Path) -> None:
    network.load_state_dict(load_file(file))
