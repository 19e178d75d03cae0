"""Networks of one shape that train side by side, each with its own learning rate and its own stop."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from methbridge._runtime.arrays import Array, Index
from methbridge.matrix.blocks import spans

_EPSILON = 1e-5
# A small cohort is passed over several times an epoch, so that patience means as much as in a large one.
_FEWEST_STEPS = 8
_ACTIVATIONS = 2**22


class Batch(NamedTuple):
    """Standardised values, sites by samples, with the samples' classes and their weights in the loss."""

    values: Tensor
    labels: Tensor
    weights: Tensor

    @classmethod
    def of(cls, values: Array, labels: Index, weights: Array, device: torch.device) -> "Batch":
        arrays = values.T.astype(np.float32), labels, (weights / weights.mean()).astype(np.float32)
        return cls(*(torch.tensor(np.ascontiguousarray(each), device=device) for each in arrays))

    def take(self, rows: Tensor | slice) -> "Batch":
        return Batch(self.values[:, rows], self.labels[rows], self.weights[rows])

    def corrupted(self, masking: float, noise: float, generator: torch.Generator) -> "Batch":
        """Each sample loses a share of up to `masking` of its values, and gets up to so much `noise`."""
        shape, device = self.values.shape, self.values.device
        strengths = torch.rand(shape[1], generator=generator)
        is_kept = torch.rand(shape, generator=generator) >= masking * strengths
        errors = torch.randn(shape, generator=generator) * (noise * strengths)
        return self._replace(values=(self.values + errors.to(device)) * is_kept.to(device))


class Data(NamedTuple):
    train: Batch
    validation: Batch
    n_classes: int
    masking: float = 0.0
    noise: float = 0.0


class Shape(NamedTuple):
    hidden_layers: int
    hidden_units: int
    batch_size: int


class Schedule(NamedTuple):
    learning_rate: float
    decay: float
    weight_decay: float


@dataclass(eq=False)
class Networks:
    """Each tensor of `state` has a row a network. A layer is linear, then ReLU, then batch normalisation."""

    widths: list[int]
    shape: Shape
    generator: torch.Generator
    state: dict[str, Tensor]
    epoch: int = 0
    step: int = 0

    @classmethod
    def start(cls, data: Data, shape: Shape, schedules: list[Schedule], seed: int) -> "Networks":
        n_outputs = 1 if data.n_classes == 2 else data.n_classes
        widths = [len(data.train.values), *[shape.hidden_units] * shape.hidden_layers, n_outputs]
        networks = cls(widths, shape, torch.Generator().manual_seed(seed), {})
        n_networks, parts = len(schedules), []
        for inputs, outputs in pairwise(networks.widths):
            weights = (
                2 * torch.rand(n_networks, outputs * inputs, generator=networks.generator) - 1
            ) / inputs**0.5
            parts += [weights, *(torch.full((n_networks, outputs), fill) for fill in (0.0, 1.0, 0.0))]
        parameters = torch.cat(parts[:-2], dim=1)
        moments = torch.zeros(n_networks, 2, shape.hidden_layers, shape.hidden_units)
        state = {
            "parameters": parameters,
            "momentum": torch.zeros_like(parameters),
            "energy": torch.zeros_like(parameters),
            "moments": moments,
            "best_parameters": parameters.clone(),
            "best_moments": moments + 1,
            "best_loss": torch.full((n_networks,), torch.inf),
            "best_epoch": torch.zeros(n_networks),
            "schedule": torch.tensor(schedules, dtype=torch.float32),
        }
        networks.state = {name: values.to(data.train.values.device) for name, values in state.items()}
        return networks

    def __len__(self) -> int:
        return len(self.state["schedule"])

    def keep(self, rows: NDArray[Any]) -> None:
        self.state = {name: values[torch.as_tensor(rows)] for name, values in self.state.items()}

    def _layers(self, parameters: Tensor) -> list[tuple[Tensor, ...]]:
        """Weights, biases, and but for the last layer the scale and shift of its normalisation."""
        sizes = [
            size for inputs, outputs in pairwise(self.widths) for size in (outputs * inputs, *[outputs] * 3)
        ]
        parts = parameters.split(sizes[:-2], dim=1)
        return [
            (parts[4 * at].unflatten(1, (outputs, -1)), *parts[4 * at + 1 : 4 * at + 4])
            for at, outputs in enumerate(self.widths[1:])
        ]

    def _losses(self, parameters: Tensor, batch: Batch, moments: Tensor, momentum: float | None) -> Tensor:
        """Each network's mean loss. With a `momentum` the batch normalises itself and moves `moments`."""
        *hidden, (last_weights, last_biases) = self._layers(parameters)
        flow = batch.values.expand(len(parameters), -1, -1)
        for (weights, biases, scale, shift), mean, variance in zip(hidden, *moments, strict=True):
            flow = torch.baddbmm(biases[..., None], weights, flow).relu_()
            channels = flow.view(1, -1, flow.shape[-1])
            flow = functional.batch_norm(
                channels,
                mean,
                variance,
                scale.flatten(),
                shift.flatten(),
                momentum is not None,
                momentum or 0,
                _EPSILON,
            ).view_as(flow)
        logits = torch.baddbmm(last_biases[..., None], last_weights, flow)
        if self.widths[-1] == 1:
            losses = functional.softplus(logits[:, 0] * (1 - 2 * batch.labels))
        else:
            losses = functional.cross_entropy(logits, batch.labels.expand(len(logits), -1), reduction="none")
        return (losses * batch.weights).mean(dim=1)

    def train_epoch(self, data: Data) -> None:
        """Adam with decoupled weight decay. The rate falls by each network's `decay` an epoch."""
        state, n_samples = self.state, len(data.train.labels)
        rate, decay, weight_decay = state["schedule"].T[..., None]
        rate, n_batches = rate * decay**self.epoch, max(round(n_samples / self.shape.batch_size), 1)
        shrink, parameters = 1 - rate * weight_decay, state["parameters"]
        moments = state["moments"].permute(1, 2, 0, 3).flatten(2).contiguous()
        passes = (
            torch.randperm(n_samples, generator=self.generator) for _ in range(-(-_FEWEST_STEPS // n_batches))
        )
        for number, rows in enumerate(
            [rows for order in passes for rows in order.tensor_split(n_batches)], 1
        ):
            self.step += 1
            moving = parameters.detach().requires_grad_()
            # The moments start afresh each epoch, so that they never lag far behind the weights.
            batch = data.train.take(rows)
            if data.masking or data.noise:
                batch = batch.corrupted(data.masking, data.noise, self.generator)
            losses = self._losses(moving, batch, moments, max(1 / number, 0.2))
            (gradient,) = torch.autograd.grad(losses.sum(), moving)
            state["momentum"].lerp_(gradient, 0.1)
            state["energy"].mul_(0.999).addcmul_(gradient, gradient, value=0.001)
            scale = (state["energy"] / (1 - 0.999**self.step)).sqrt_().add_(1e-8)
            parameters.mul_(shrink).addcdiv_(
                state["momentum"] * (rate / (1 - 0.9**self.step)), scale, value=-1
            )
        self.epoch += 1
        state["moments"] = moments.unflatten(2, (len(self), -1)).permute(2, 0, 1, 3)
        self._note_best(data, moments)

    def _note_best(self, data: Data, moments: Tensor) -> None:
        state, size = self.state, max(_ACTIVATIONS // (len(self) * self.shape.hidden_units), 1)
        parts = (data.validation.take(rows) for rows in spans(len(data.validation.labels), size))
        sums = [self._losses(state["parameters"], part, moments, None) * len(part.labels) for part in parts]
        loss = torch.stack(sums).sum(dim=0) / len(data.validation.labels)
        better = loss < state["best_loss"] - 1e-4
        state["best_loss"][better], state["best_epoch"][better] = loss[better], self.epoch
        for name in ("parameters", "moments"):
            state[f"best_{name}"][better] = state[name][better]

    def export(self, row: int) -> list[NDArray[np.float64]]:
        """A network at its best epoch: one matrix a layer, biases last, with the normalisation folded in."""
        layers = self._layers(self.state["best_parameters"][row : row + 1].double().cpu())
        means, variances = self.state["best_moments"][row].double().cpu()
        matrices, factor, offset = (
            [],
            torch.ones(self.widths[0]).double(),
            torch.zeros(self.widths[0]).double(),
        )
        for at, (weights, biases, *normalisation) in enumerate(layers):
            matrices.append(
                torch.column_stack([weights[0] * factor, biases[0] + weights[0] @ offset]).numpy()
            )
            if normalisation:
                factor = normalisation[0][0] / (variances[at] + _EPSILON).sqrt()
                offset = normalisation[1][0] - means[at] * factor
        return matrices
