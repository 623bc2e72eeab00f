"""SCOPE's encoder. Torch is imported late, so that a cached run never loads it."""

from __future__ import annotations

from pydantic import Field

import oodbench as ob


class SupconTcn(ob.Encoder):
    """A causal dilated residual network, trained with the supervised contrastive loss."""

    name = "supcon-tcn"
    paper = "Aseeri 2026, Electronics 15, 2408"
    check_with = {"steps": 30, "width": 16}
    thread_policy = "one"  # its steps are too small to gain much from more
    dim: int = Field(default=32, ge=2)
    temperature: float = Field(default=0.05, gt=0)
    width: int = Field(default=64, ge=1)
    dropout: float = Field(default=0.0, ge=0, lt=1)  # in each block
    steps: int = Field(default=600, ge=1)
    batch_size: int = Field(default=128, ge=2)
    learning_rate: float = Field(default=3e-3, gt=0)

    def build(self, shape: tuple[int, ...], classes: int) -> ob.Model:
        from oodbench_scope.tcn import Tcn

        if len(shape) != 2:
            raise ob.InputError(
                f"it takes windows of (steps, channels), but this data set's samples have shape "
                f"{shape}; the encoder 'mlp' takes any shape"
            )
        return Tcn(*shape, self.width, self.dim, classes, self.dropout)

    def fit(self, model: ob.Model, train: ob.Samples, validation: ob.Samples) -> dict[str, float]:
        import torch

        from oodbench.toolkit.training import fit_linear_probe, train_and_select
        from oodbench_scope.supcon import SupconLoss
        from oodbench_scope.tcn import Tcn

        assert isinstance(model, Tcn)
        loss = SupconLoss(self.dim, self.temperature).to(train.device)

        def embeddings() -> torch.Tensor:
            return torch.cat(list(train.features(model)))

        report = train_and_select(
            model,
            lambda inputs, labels: loss(model.encode(inputs), labels),
            train,
            validation,
            steps=self.steps,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            also_train=loss,
            before_validation=lambda: model.set_prototypes(embeddings(), train.labels),
        )
        # SCOPE itself predicts by prototype. The probe is for the scorers that read logits.
        fit_linear_probe(model.head, embeddings(), train.labels)
        return report
