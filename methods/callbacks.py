"""The per-epoch callback. It is not an attribute of a method, so no key or model includes it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import SupportsFloat

from bench.methods.global_generators import preserve_global_generators


@dataclass(frozen=True)
class EpochEvent:
    """The argument of an `on_epoch` callback: the losses of one finished epoch.

    Attributes
    ----------
    key : str
        The configuration's directory name in the results, which is unique and a valid file name.
    method, dataset : str
        The names of the method and of the cohort.
    seed : int
        The seed of the repetition.
    fold : int or None
        The index of the fold, from 0. None in `fit`.
    stage : str
        "pretrain" for training without labels, and "fit" for training with labels.
    epoch, epoch_count : int
        The number of the epoch, from 1, and the number of epochs in this stage.
    losses : dict of str to float
        The mean "training" loss, and the "validation" loss if there is a validation set.
    """

    key: str
    method: str
    dataset: str
    seed: int
    fold: int | None
    stage: str
    epoch: int
    epoch_count: int
    losses: dict[str, float]


type EpochCallback = Callable[[EpochEvent], object]


@dataclass(frozen=True)
class EpochListener:
    """A user's callback, with the fields of `EpochEvent` that identify one fit."""

    callback: EpochCallback
    key: str
    method: str
    dataset: str
    seed: int
    fold: int | None


_listener: ContextVar[EpochListener | None] = ContextVar("epoch_listener", default=None)


@contextmanager
def use_epoch_listener(listener: EpochListener | None) -> Iterator[None]:
    """Send the epochs that the current thread trains in this block to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def notify_epoch_listener(
    stage: str, epoch: int, epoch_count: int, losses: Mapping[str, SupportsFloat], device: str
) -> None:
    """Call the current listener. Without one, `losses` are not read, so a GPU need not wait."""
    if (fit := _listener.get()) is None:
        return
    values = {name: float(loss) for name, loss in losses.items()}
    event = EpochEvent(
        fit.key, fit.method, fit.dataset, fit.seed, fit.fold, stage, epoch, epoch_count, values
    )
    with preserve_global_generators(device):  # a user-defined method draws from them
        fit.callback(event)
