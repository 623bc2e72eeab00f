# Handwritten digits, with 6 to 9 held out as unknowns. It needs no download.
name: quickstart
version: 1
dataset: {name: digits, known: [0, 1, 2, 3, 4, 5]}
encoder: mlp
scorers: [knn, msp, odin, energy, mahalanobis, openmax]
calibrator: {name: conformal, alpha: [0.01, 0.05, 0.10]}
seeds: [0, 1, 2]
