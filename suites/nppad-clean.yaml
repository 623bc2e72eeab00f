# NPPAD with each trajectory counted once, and without the run that is a mislabelled copy.
# The horizon is the length of the shortest run, so every run is scored on as many windows.
extends: nppad
name: nppad-clean
dataset: {distinct: true, drop: [LOCAC/26], family_mean: true, horizon: 155}
calibrator: {alpha: 0.05}
