# NPPAD with each trajectory counted once, and without the run that is a mislabelled copy.
extends: nppad
name: nppad-clean
dataset: {distinct: true, drop: [LOCAC/26], family_mean: true}
calibrator: {alpha: 0.05}
