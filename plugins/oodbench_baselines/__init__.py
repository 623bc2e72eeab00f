"""The standard baselines, and a plain encoder for tables."""

import oodbench as ob
from oodbench_baselines.ash import Ash
from oodbench_baselines.calibrators import Percentile, TrainingConditional
from oodbench_baselines.classifier import Classifier
from oodbench_baselines.combine import Combine
from oodbench_baselines.dice import Dice
from oodbench_baselines.energy import Energy
from oodbench_baselines.entropy import Entropy
from oodbench_baselines.fdbd import Fdbd
from oodbench_baselines.gen import Gen
from oodbench_baselines.gradnorm import GradNorm
from oodbench_baselines.kl_matching import KlMatching
from oodbench_baselines.mahalanobis import Mahalanobis
from oodbench_baselines.max_logit import MaxLogit
from oodbench_baselines.mc_dropout import McDropout
from oodbench_baselines.mlp import Mlp
from oodbench_baselines.msp import Msp
from oodbench_baselines.nnguide import NnGuide
from oodbench_baselines.normalised_mahalanobis import NormalisedMahalanobis
from oodbench_baselines.odin import Odin
from oodbench_baselines.openmax import OpenMax
from oodbench_baselines.outside_the_box import OutsideTheBox
from oodbench_baselines.random_numbers import RandomNumbers
from oodbench_baselines.react import ReAct
from oodbench_baselines.relative_mahalanobis import RelativeMahalanobis
from oodbench_baselines.scale import Scale
from oodbench_baselines.she import She
from oodbench_baselines.temperature_scaling import TemperatureScaling
from oodbench_baselines.vim import Vim


@ob.hookimpl
def oodbench_encoders() -> list[type[ob.Encoder]]:
    return [Mlp]


@ob.hookimpl
def oodbench_scorers() -> list[type[ob.Scorer]]:
    return [
        Ash,
        Classifier,
        Combine,
        Dice,
        Energy,
        Entropy,
        Fdbd,
        Gen,
        GradNorm,
        KlMatching,
        Mahalanobis,
        MaxLogit,
        McDropout,
        Msp,
        NnGuide,
        NormalisedMahalanobis,
        Odin,
        OpenMax,
        OutsideTheBox,
        RandomNumbers,
        ReAct,
        RelativeMahalanobis,
        Scale,
        She,
        TemperatureScaling,
        Vim,
    ]


@ob.hookimpl
def oodbench_calibrators() -> list[type[ob.Calibrator]]:
    return [Percentile, TrainingConditional]
