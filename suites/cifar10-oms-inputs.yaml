# TRYGEN's Table 8: the monitor, trained again without each of its inputs.
extends: cifar10-oms
name: cifar10-oms-inputs
scorers:
  - &trygen {name: trygen, pixel_weight: 10, quality_network: resnet18.a1_in1k}
  - {<<: *trygen, as: no-generated, inputs: [image, latent]}
  - {<<: *trygen, as: no-latent, inputs: [image, generated]}
  - {<<: *trygen, as: no-image, inputs: [latent, generated]}
