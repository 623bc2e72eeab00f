# SCOPE's Table 8: each known family in turn joins the unknowns, and the encoder trains without it.
extends: nppad
name: nppad-withheld
dataset:
  grid:
    known:
      - [SGTR, MSLB, FLB]
      - [LOCA, MSLB, FLB]
      - [LOCA, SGTR, FLB]
      - [LOCA, SGTR, MSLB]
scorers: [timeline, {name: knn, k: 5, as: scope}, random-control]
calibrator: {alpha: 0.05}
