# Every method that applies to images, on cifar10-oms's own board.
# It needs the extra `adapters`.
extends: cifar10-oms
add:
  - max-logit
  - entropy
  - temperature-scaling
  - gen
  - kl-matching
  - relative-mahalanobis
  - normalised-mahalanobis
  - vim
  - react
  - ash
  - scale
  - dice
  - she
  - fdbd
  - nnguide
  - gradnorm
  - outside-the-box
  - prototype
  - {name: combine, scorers: [knn, energy], as: knn+energy}
  - {name: pytorch-ood, detector: GMM, as: gmm}
  - {name: pytorch-ood, detector: NCI, as: nci}
  - {name: sklearn, estimator: sklearn.ensemble.IsolationForest, as: isolation-forest}
  - {name: sklearn, estimator: sklearn.neighbors.LocalOutlierFactor, train_limit: 5000, as: lof}
  - {name: pyod, estimator: pyod.models.hbos.HBOS, as: hbos}
