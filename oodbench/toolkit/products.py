"""A linear layer's product, by the quickest route that torch has on the device."""

import torch
from torch import Tensor
from torch.nn import functional

FEWEST_PRODUCTS = 2**24  # below this, preparing a kernel for the shape costs more than it saves
WIDE_VECTORS = torch.backends.cpu.get_cpu_capability() == "AVX512"


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As torch's `linear`.

    Torch leaves products to MKL, which does without AVX-512 on AMD's processors, and convolutions
    to oneDNN, which does not. So a large product is written as a 1 x 1 convolution.
    """
    large = rows.numel() * len(weight) >= FEWEST_PRODUCTS
    if not (large and WIDE_VECTORS and rows.is_cpu and rows.dtype == torch.float32):
        return functional.linear(rows, weight, bias)
    # Channels last, so that nothing is copied.
    image = rows.reshape(1, -1, 1, rows.shape[-1]).permute(0, 3, 1, 2)
    kernels = weight.reshape(len(weight), 1, 1, -1).permute(0, 3, 1, 2)
    # Dilating one tap changes nothing, but without it torch passes oneDNN over on one thread.
    products = functional.conv2d(image, kernels, bias, dilation=(1, 2))
    return products.permute(0, 2, 3, 1).reshape(*rows.shape[:-1], -1)
