# SCOPE's Table 6: 27 encoders, each trained once, and compared by validation macro-F1.
extends: nppad
name: nppad-encoders
dataset: {grid: {window: [30, 60, 90]}}
encoder: {grid: {dim: [32, 64, 128], temperature: [0.05, 0.07, 0.10]}}
scorers: [{name: knn, k: 5, as: scope}]
calibrator: {alpha: 0.05}
seeds: [0]
