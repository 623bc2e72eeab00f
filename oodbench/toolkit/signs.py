"""Checks for formulas that hold only for values of one sign, and would otherwise rank backwards.

Adding one number to every logit changes no prediction, so training does not settle their sign.
"""

from collections.abc import Callable

from torch import Tensor

from oodbench.errors import InputError

# A sound model gives a few doubtful samples a largest logit just below zero, which does no harm.
TOLERATED_SHARE = 0.05
ADVICE = "use a scorer that the logits' sign does not affect, such as `energy` or `knn`"


def require_non_negative(features: Tensor) -> None:
    if features.amin() < 0:
        raise InputError("it needs features that are never negative, as after a ReLU")


def require_positive(confidences: Tensor, what: str = "the largest logit") -> None:
    """`confidences` has one number for each training sample, by which the formula multiplies."""
    share = float((confidences < 0).float().mean())
    if share > TOLERATED_SHARE:
        raise InputError(
            f"it needs positive logits, but {what} is negative for {share:.0%} of the training "
            f"samples, which would turn its ranking round; {ADVICE}"
        )


def require_doubt_to_count(score: Callable[[Tensor], Tensor], logits: Tensor) -> None:
    """Training samples may all stay above zero, while a sample that fits no class falls below.

    The mean of the training logits stands for such a sample.
    """
    typical, undecided = logits[:: len(logits) // 1000 + 1], logits.mean(dim=0, keepdim=True)
    if undecided.amax() < 0 and score(undecided) < score(typical).median():
        raise InputError(
            "it needs positive logits, but these lie so far below zero that a sample which fits "
            f"no class would score lower than a typical training sample; {ADVICE}"
        )
