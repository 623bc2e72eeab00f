# TRYGEN's Tables 3 and A1: each generator and each wrapper, beside BigGAN with max-pooling.
extends: cifar10-oms
name: cifar10-oms-generators
scorers:
  - &trygen {name: trygen, pixel_weight: 10, quality_network: resnet18.a1_in1k}
  - {<<: *trygen, as: wgan-gp, generator: wgan-gp, generator_steps: 400}  # five critic steps each
  - {<<: *trygen, as: diffusion, generator: diffusion, pixel_weight: 0}
  - {<<: *trygen, as: average-pool, wrapper: average}
  - {<<: *trygen, as: learnable, wrapper: learnable}
