# SCOPE's Table 5: its density score against the prototype scores, and the largest of the three.
extends: nppad
name: nppad-scores
scorers:
  - {name: knn, k: 5, as: scope}
  - prototype
  - prototype-entropy
  - {name: combine, scorers: [prototype, prototype-entropy, knn], rule: max, ranks: false, as: maximum}
  - random-control
calibrator: {name: conformal, alpha: 0.05}
