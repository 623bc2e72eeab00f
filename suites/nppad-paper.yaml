# SCOPE's Table 3. The encoder trains with dropout, so that MC-dropout has something to turn on.
extends: nppad
name: nppad-paper
encoder: {dropout: 0.1}
scorers:
  - {name: knn, k: 5, as: scope}
  - msp
  - odin
  - energy
  - mahalanobis
  - openmax
  - mc-dropout
  - autoencoder
  - random-control
