# The TRYGEN paper's budget, for a GPU. As in the paper, the monitor sees every kind of outlier.
# The paper gives no training length for the generator or the monitor, so those are ours.
extends: cifar10-oms
name: cifar10-oms-paper
dataset:
  calibration: 4000
  test: 6000
  outliers:
    - {name: mnist, pool: 0.5}
    - {name: fashion-mnist, pool: 0.5}
    - {name: kmnist, pool: 0.5}
    - {name: dtd, pool: 0.5}
    - {name: svhn, pool: 0.5}
encoder:
  name: resnet
  depth: 34
  dropout: 0.2
  epochs: 500
  cycles: 10
  batch_size: 1024
  learning_rate: 0.001
  translate: 4
  rotate: 10
shifts:
  - {name: blur, pool: 1}
  - {name: brightness, pool: 1}
  - {name: noise, pool: 1}
  - {name: rotation, pool: 1}
  - {name: fgsm, pool: 1}
  - {name: pgd, pool: 1}
  - {name: deepfool, pool: 1}
  - {name: autoattack, pool: 1}
scorers:
  - name: trygen
    generator_width: 64
    generator_steps: 100000
    generator_batch_size: 64
    generator_learning_rate: 0.0002
    monitor_width: 64
    monitor_steps: 20000
    monitor_batch_size: 1024
    monitor_learning_rate: 0.001
    quality_network: inception
    quality_images: 10000
  - {name: classifier, steps: 20000, batch_size: 1024, learning_rate: 0.001}
  - knn
  - msp
  - odin
  - energy
  - mahalanobis
  - openmax
