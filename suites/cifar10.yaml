# Plain OOD detection on CIFAR-10, with near and far outliers apart, as OpenOOD reports them.
# It trains the same encoder as cifar10-oms, so either suite reuses the other's.
extends: cifar10-oms
name: cifar10
task: ood
dataset:
  calibration: 1000
  test: 9000
  outliers:
    - {name: cifar100, family: near}
    - {name: mnist, family: far, limit: 2000}
    - {name: fashion-mnist, family: far, limit: 2000}
    - {name: kmnist, family: far, limit: 2000}
    - {name: svhn, family: far, limit: 2000}
    - {name: dtd, family: far, limit: 2000}
shifts: []
scorers: [{name: knn, k: 50}, msp, odin, energy, mahalanobis, openmax]
