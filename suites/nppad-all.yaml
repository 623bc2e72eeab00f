# Every method that applies to NPPAD, on nppad's own board. It needs the extra `adapters`.
# Left out: ash and scale, which need features that are never negative, and mc-dropout (nppad-paper).
extends: nppad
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
  - dice
  - she
  - fdbd
  - nnguide
  - gradnorm
  - outside-the-box
  - prototype
  - autoencoder
  - {name: combine, scorers: [knn, energy], as: knn+energy}
  - {name: knn, tune: {k: [1, 5, 50]}, as: knn-tuned}
  - {name: pytorch-ood, detector: GMM, as: gmm}
  - {name: pytorch-ood, detector: NCI, as: nci}
  - {name: sklearn, estimator: sklearn.ensemble.IsolationForest, as: isolation-forest}
  - {name: sklearn, estimator: sklearn.neighbors.LocalOutlierFactor, train_limit: 5000, as: lof}
  - {name: pyod, estimator: pyod.models.hbos.HBOS, as: hbos}
