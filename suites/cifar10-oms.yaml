# TRYGEN and the baselines on out-of-model-scope detection, sized for a laptop.
# One kind of each family has no `pool`, so no monitor sees it: svhn, rotation and autoattack.
name: cifar10-oms
version: 1
task: oms
dataset:
  name: cifar10
  calibration: 2000
  test: 2000
  outliers:
    - {name: mnist, limit: 3400, pool: 0.5}
    - {name: fashion-mnist, limit: 3400, pool: 0.5}
    - {name: kmnist, limit: 3400, pool: 0.5}
    - {name: dtd, limit: 3400, pool: 0.5}
    - {name: svhn, limit: 1700}
encoder:
  name: timm
  model: resnet18.a1_in1k
  pretrained: true
  epochs: 7
  learning_rate: 0.003
  weight_decay: 0.05
shifts:
  - {name: blur, pool: 0.3}
  - {name: brightness, pool: 0.3}
  - {name: noise, pool: 0.3}
  - rotation
  - {name: fgsm, pool: 0.3}
  - {name: pgd, pool: 0.15}
  - {name: deepfool, test: 0.25, pool: 0.05}
  - {name: autoattack, steps: 10}
scorers:
  - {name: trygen, pixel_weight: 10, quality_network: resnet18.a1_in1k}
  - classifier
  - knn
  - msp
  - odin
  - energy
  - mahalanobis
  - openmax
calibrator: {name: conformal, alpha: [0.01, 0.05]}
seeds: [0, 1, 2]
quoted:
  source: Diviš, Spatz and Hrúz 2024, with every kind of outlier seen in training
  rows:
    TRYGEN: {auroc: 0.9946, fpr95: 0.034}
