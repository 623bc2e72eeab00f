# Our timeline, SCOPE and five baselines on plant accidents, under the SCOPE paper's protocol.
name: nppad
version: 1
dataset: {name: nppad, window: 30}
encoder: {name: supcon-tcn, dim: 32, temperature: 0.05}
scorers:
  - timeline
  - {name: knn, k: 5, as: scope}
  - msp
  - odin
  - energy
  - mahalanobis
  - openmax
  - random-control  # a control, which shows what the length of the runs alone earns
calibrator: {name: conformal-margin, alpha: [0.01, 0.05, 0.10]}
seeds: [0, 1, 2, 3, 4]
quoted:
  source: Aseeri 2026, Tables 2 and 3
  rows:
    SCOPE: {auroc: 0.884, false_alarm_rate@0.05: 0.038, detection_rate@0.05: 0.809}
    Mahalanobis: {auroc: 0.820}
    ODIN: {auroc: 0.819}
    MC-dropout: {auroc: 0.811}
    Autoencoder: {auroc: 0.803}
    Energy: {auroc: 0.796}
    MSP: {auroc: 0.784}
    OpenMax: {auroc: 0.758}
