# Our timeline, SCOPE and five baselines on plant accidents, under the SCOPE paper's protocol.
name: nppad
version: 1
dataset: {name: nppad, window: 30}
encoder: {name: supcon-tcn, dim: 32, temperature: 0.05}
scorers:
  - timeline
  - {name: knn, k: 5, as: scope}
  - msp
  - odin
  - energy
  - mahalanobis
  - openmax
calibrator: {name: conformal-margin, alpha: [0.01, 0.05, 0.10]}
seeds: [0, 1, 2, 3, 4]
