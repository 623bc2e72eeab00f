"""DeepFool. Each step crosses the nearest boundary of the model, as linearised at the image:

    g_c = logit_c - logit_label,  l = argmin_c |g_c| / |grad g_c|
    x' = clamp(x + (1 + overshoot) |g_l| grad g_l / |grad g_l|^2)

As in its authors' code, the candidates are the clean image's 10 likeliest classes, with the label.
One backward pass gives a class's gradient for a whole batch, since its images are independent.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field, PositiveInt

import oodbench as ob

if TYPE_CHECKING:
    from torch import Tensor

CANDIDATES = 10


class DeepFool(ob.Shift):
    """DeepFool: the shortest way across the nearest decision boundary."""

    name = "deepfool"
    paper = "Moosavi-Dezfooli, Fawzi and Frossard 2016, arXiv:1511.04599"
    family = "adversarial"
    needs = {"logits", "model"}
    steps: PositiveInt = 50
    overshoot: float = Field(default=0.02, ge=0)

    def apply(self, inputs: Tensor, labels: Tensor, model: ob.Model) -> Tensor:
        import torch

        from oodbench.toolkit.images import check_images

        check_images(inputs)
        altered, left = inputs.clone(), torch.arange(len(inputs), device=inputs.device)
        rivals = _rivals(model(inputs), labels)
        for _ in range(self.steps):
            left = left[model(altered[left]).argmax(dim=1) == labels[left]]
            if not len(left):
                break
            step = _to_nearest_boundary(altered[left], labels[left], rivals[left], model)
            altered[left] = (altered[left] + (1 + self.overshoot) * step).clamp(0, 1)
        return altered


def _rivals(logits: Tensor, labels: Tensor) -> Tensor:
    """Each image's likeliest wrong classes."""
    wrong = logits.scatter(1, labels[:, None], -float("inf"))
    return wrong.topk(min(logits.shape[1], CANDIDATES) - 1).indices


def _to_nearest_boundary(images: Tensor, labels: Tensor, rivals: Tensor, model: ob.Model) -> Tensor:
    """Zero for an image at which the model is flat."""
    import torch

    logits, each = model(images.requires_grad_()), torch.arange(len(images), device=images.device)
    step, nearest = torch.zeros_like(images), images.new_full((len(images),), torch.inf)
    for rival in rivals.T:
        gap = logits[each, rival] - logits[each, labels]
        (gradient,) = torch.autograd.grad(gap.sum(), images, retain_graph=True)
        length = gradient.flatten(1).norm(dim=1)
        distance = gap.detach().abs() / length
        nearer = distance < nearest
        nearest[nearer] = distance[nearer]
        step[nearer] = gradient[nearer] * (distance / length)[nearer].view(-1, 1, 1, 1)
    return step
