# The clean protocol, with sensors that drift in the test runs alone: by 0.1% and 1% of each
# channel's spread an hour. Calibration and test runs then differ, so the guarantee does not hold.
extends: nppad-clean
name: nppad-drift
dataset: {grid: {drift: [0.001, 0.01]}}
scorers: [timeline, {name: knn, k: 5, as: scope}, msp, random-control]
