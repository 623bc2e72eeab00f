# SCOPE's Table 7. One neighbour search serves every k.
extends: nppad
name: nppad-k
scorers: [{name: knn, grid: {k: [1, 5, 10, 20, 50]}, as: scope}, random-control]
calibrator: {name: conformal, alpha: 0.05}
