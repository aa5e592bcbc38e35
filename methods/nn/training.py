"""The training loop of all neural methods, and the interface of their networks."""

import math
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import torch
from torch import Tensor, nn

from bench.core.threads import STOP_EVENT
from bench.datasets.targets import DEFAULT_TARGET
from bench.methods.nn.cuda_graphs import CudaGraphRunner
from bench.methods.nn.heads import BaseTask, make_task
from bench.methods.nn.inputs import TensorDict
from bench.methods.nn.random import RandomGenerator

INFERENCE_BATCH_SIZE = 64
# Divergence limits on the final and the peak loss, as multiples of the initial loss.
MAX_FINAL_LOSS_RATIO, MAX_PEAK_LOSS_RATIO = 1e2, 1e6


class DivergedError(ArithmeticError):
    """The training loss became non-finite, or far larger than the initial loss."""


class Batch:
    """Lazy selection of the rows `indices` from each input tensor, cast to `dtype`."""

    def __init__(
        self, tensors: TensorDict, indices: Tensor, dtype: torch.dtype = torch.float32
    ) -> None:
        self.tensors, self.indices, self.dtype = tensors, indices, dtype

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, name: str) -> Tensor:
        return self._cast_floats(self.tensors[name].index_select(0, self.indices))

    @property
    def scan_weights(self) -> Tensor | None:
        """The sample weight of each labelled scan, or None if all are equal."""
        return self["scan_weights"] if "scan_weights" in self.tensors else None

    def select_slice(self, name: str, index: Tensor) -> Tensor:
        """Return `self[name][:, index]` without copying the other slices."""
        tensor = self.tensors[name]
        flat_indices = self.indices * tensor.shape[1] + index
        return self._cast_floats(tensor.flatten(0, 1).index_select(0, flat_indices))

    def _cast_floats(self, rows: Tensor) -> Tensor:
        return rows.to(self.dtype) if rows.is_floating_point() else rows


type Objective = tuple[Iterable[nn.Parameter], Callable[[Batch], Tensor]]


def iter_batches(tensors: TensorDict) -> Iterator[Batch]:
    """Yield all rows of `tensors` in order, in batches for inference."""
    tensor = next(iter(tensors.values()))
    for indices in torch.arange(len(tensor), device=tensor.device).split(INFERENCE_BATCH_SIZE):
        yield Batch(tensors, indices)


class BaseNetwork(nn.Module):
    """Base class of networks, which define their own training loss.

    A training step must not read tensor values on the host, or a CUDA graph cannot replay it.
    """

    rng: RandomGenerator
    task: BaseTask = make_task(DEFAULT_TARGET)
    supports_cuda_graphs = True

    def compute_loss(self, batch: Batch) -> Tensor:
        """Compute the scalar training loss of `batch`."""
        raise NotImplementedError

    def get_objectives(self) -> list[Objective]:
        """Return the (parameters, loss function) pairs that each step optimizes in order.

        The loss curve records the last one.
        """
        return [(self.parameters(), self.compute_loss)]

    def begin_epoch(self, progress: Fraction) -> Hashable:
        """Prepare an epoch and return its phase. All steps of a phase must run the same code."""
        return None

    def compute_lr_factor(self, progress: Fraction) -> float:
        """Compute the learning-rate multiplier after the fraction `progress` of the epochs."""
        return 1.0

    def compute_logits(self, batch: Batch) -> Tensor:
        """Compute a supervised network's outputs, of shape scans × `Target.outputs`."""
        raise NotImplementedError

    def compute_embeddings(self, batch: Batch) -> Tensor:
        """Compute an encoder's embeddings, of shape scans × width or scans × ROIs × width."""
        raise NotImplementedError

    def apply_dropout(self, x: Tensor, drop_rate: float) -> Tensor:
        """Apply dropout from `rng` in training mode."""
        return self.rng.apply_dropout(x, drop_rate) if self.training else x


@dataclass(frozen=True)
class Schedule:
    """Training length and optimizer hyperparameters."""

    epoch_count: int
    batch_size: int | None  # None selects full-batch training without shuffling
    learning_rate: float
    weight_decay: float = 0.0
    decoupled_decay: bool = False
    dtype: torch.dtype = torch.float32


def compute_batch_sizes(row_count: int, max_size: int) -> list[int]:
    """Split `row_count` into the fewest near-equal batches of at most `max_size` rows."""
    batch_count = math.ceil(row_count / max_size)
    size, remainder = divmod(row_count, batch_count)
    return [size + (index < remainder) for index in range(batch_count)]


def run_training(
    network: BaseNetwork,
    inputs: TensorDict,
    schedule: Schedule,
    validation_inputs: TensorDict | None = None,
    on_epoch: Callable[[int, int, TensorDict], None] | None = None,
) -> dict[str, list[float]]:
    """Train `network` in place and return its loss curves.

    With `validation_inputs`, restore the weights of the epoch with the lowest validation loss.
    `on_epoch` receives the epoch's number, the number of epochs and the losses.
    """
    curves: dict[str, list[Tensor]] = {}
    with closing(iter_epochs(network, inputs, schedule, validation_inputs)) as epochs:
        for epoch, losses in enumerate(epochs, 1):
            for name, loss in losses.items():
                curves.setdefault(name, []).append(loss)
            if on_epoch:
                on_epoch(epoch, schedule.epoch_count, losses)
    return {name: torch.stack(curve).tolist() for name, curve in curves.items()}


def iter_epochs(
    network: BaseNetwork,
    inputs: TensorDict,
    schedule: Schedule,
    validation_inputs: TensorDict | None = None,
) -> Generator[TensorDict]:
    """Train `network` and yield each epoch's losses, without synchronizing with the GPU."""
    trainer = _Trainer(network, inputs, schedule)
    checkpoint = _BestCheckpoint(network, validation_inputs) if validation_inputs else None
    batch_sizes = compute_batch_sizes(trainer.row_count, schedule.batch_size or trainer.row_count)
    initial_loss, training_losses = None, []
    with closing(CudaGraphRunner(network.rng, network.supports_cuda_graphs)) as runner:
        for epoch in range(schedule.epoch_count):
            if STOP_EVENT.is_set():
                raise KeyboardInterrupt
            progress = Fraction(epoch, schedule.epoch_count)
            phase = network.begin_epoch(progress)
            trainer.set_learning_rate(schedule.learning_rate * network.compute_lr_factor(progress))
            runner("reset", trainer.reset_epoch)
            for batch_size in batch_sizes:
                runner((phase, batch_size), partial(trainer.run_step, batch_size))
                if initial_loss is None:
                    initial_loss = trainer.loss_sum / batch_size
            losses = {"training": trainer.loss_sum / trainer.row_count}
            training_losses.append(losses["training"])
            if checkpoint:
                runner("validate", checkpoint.run_validation)
                losses["validation"] = checkpoint.last_loss.clone()
            may_synchronize = not runner.enabled or epoch == schedule.epoch_count - 1
            if may_synchronize and not losses["training"].isfinite():
                raise DivergedError(
                    f"training diverged: the loss is not finite at epoch {epoch + 1}"
                )
            yield losses
    if initial_loss is not None:
        _check_divergence(float(initial_loss), torch.stack(training_losses).tolist())
    network.zero_grad()
    if checkpoint:
        checkpoint.restore_weights()


def _check_divergence(initial_loss: float, curve: list[float]) -> None:
    scale = max(abs(initial_loss), 1.0)  # some losses start near or below zero
    if curve[-1] > MAX_FINAL_LOSS_RATIO * scale or max(curve) > MAX_PEAK_LOSS_RATIO * scale:
        raise DivergedError(
            f"training diverged: the loss rose from {initial_loss:.3g} to {max(curve):.3g}; "
            "lower the learning rate (the setting `rate`)"
        )


class _Trainer:
    """Optimizers and epoch state. The state is held in tensors, which a CUDA graph can update."""

    def __init__(self, network: BaseNetwork, inputs: TensorDict, schedule: Schedule) -> None:
        self.network, self.schedule, self.device = network, schedule, network.rng.device
        self.inputs = {
            name: tensor.to(schedule.dtype) if tensor.dtype == torch.float32 else tensor
            for name, tensor in inputs.items()
        }
        self.row_count = len(next(iter(inputs.values())))
        self.order = torch.arange(self.row_count, device=self.device)
        self.loss_sum = torch.zeros((), device=self.device)
        self.learning_rate_tensor = torch.tensor(schedule.learning_rate, device=self.device)
        self.learning_rate = schedule.learning_rate
        make_optimizer = partial(
            torch.optim.AdamW if schedule.decoupled_decay else torch.optim.Adam,
            lr=self.learning_rate_tensor,
            weight_decay=schedule.weight_decay,
            fused=True,
            capturable=self.device != "cpu",
        )
        self.objectives = [
            (make_optimizer(parameters), compute_loss)
            for parameters, compute_loss in network.get_objectives()
        ]

    def set_learning_rate(self, learning_rate: float) -> None:
        if learning_rate != self.learning_rate:
            self.learning_rate_tensor.fill_(learning_rate)
            self.learning_rate = learning_rate

    def reset_epoch(self) -> None:
        self.loss_sum.zero_()
        if self.schedule.batch_size:
            self.order.copy_(self.network.rng.sample_permutation(self.row_count))

    def run_step(self, batch_size: int) -> None:
        dtype = self.schedule.dtype
        batch = Batch(self.inputs, self.order[:batch_size], dtype)
        for optimizer, compute_loss in self.objectives:
            self.network.train()
            optimizer.zero_grad()
            device_type = torch.device(self.device).type
            with torch.autocast(
                device_type, torch.bfloat16, dtype != torch.float32, cache_enabled=False
            ):
                loss = compute_loss(batch)
            with torch.autograd.set_multithreading_enabled(False):  # each fit has its own thread
                loss.backward(inputs=optimizer.param_groups[0]["params"])
            optimizer.step()
        self.loss_sum.add_(loss.detach(), alpha=batch_size)
        self.order.copy_(self.order.roll(-batch_size))


class _BestCheckpoint:
    """Copy of the weights with the lowest validation loss, updated without GPU synchronization."""

    def __init__(self, network: BaseNetwork, inputs: TensorDict) -> None:
        self.network, self.inputs = network, inputs
        self.weights = list(network.state_dict().values())
        self.best_weights = [weight.clone() for weight in self.weights]
        self.best_loss = torch.full((), math.inf, device=network.rng.device)
        self.last_loss = self.best_loss.clone()

    @torch.no_grad()
    def run_validation(self) -> None:
        self.network.eval()
        logits = torch.cat(
            [self.network.compute_logits(batch) for batch in iter_batches(self.inputs)]
        )
        labels, scan_weights = self.inputs["labels"], self.inputs.get("scan_weights")
        self.last_loss.copy_(self.network.task.compute_loss(logits, labels, scan_weights))
        has_improved = self.last_loss < self.best_loss
        for best, current in zip(
            [*self.best_weights, self.best_loss], [*self.weights, self.last_loss], strict=True
        ):
            torch.where(has_improved, current, best, out=best)

    def restore_weights(self) -> None:
        for weight, best_weight in zip(self.weights, self.best_weights, strict=True):
            weight.copy_(best_weight)
