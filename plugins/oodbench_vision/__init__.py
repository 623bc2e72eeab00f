"""Image encoders, and the shifts and attacks that make them fail."""

import oodbench as ob
from oodbench_vision.attacks import AutoAttack, Fgsm, Pgd
from oodbench_vision.covariate import Blur, Brightness, Noise, Rotation
from oodbench_vision.deepfool import DeepFool
from oodbench_vision.encoders import ResNet, Timm


@ob.hookimpl
def oodbench_encoders() -> list[type[ob.Encoder]]:
    return [ResNet, Timm]


@ob.hookimpl
def oodbench_shifts() -> list[type[ob.Shift]]:
    return [AutoAttack, Blur, Brightness, DeepFool, Fgsm, Noise, Pgd, Rotation]
