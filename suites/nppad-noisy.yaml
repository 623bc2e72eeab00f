# The clean protocol with sensor noise on every run: 0.1% and 1% of each channel's spread.
extends: nppad-clean
name: nppad-noisy
dataset: {grid: {noise: [0.001, 0.01]}}
scorers: [timeline, {name: knn, k: 5, as: scope}, msp, mahalanobis, random-control]
