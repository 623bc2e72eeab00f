# TRYGEN's Table 7: the monitor trains on one family of outliers, and is tested on each.
extends: cifar10-oms
name: cifar10-oms-matrix
scorers:
  - &trygen {name: trygen, pixel_weight: 10, quality_network: resnet18.a1_in1k}
  - {<<: *trygen, as: trygen-covariate, trains_on: [covariate]}
  - {<<: *trygen, as: trygen-adversarial, trains_on: [adversarial]}
  - {<<: *trygen, as: trygen-semantic, trains_on: [semantic]}
