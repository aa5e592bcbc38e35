"""Validation of the option `on_epoch`, and the binding of its callback to a fit."""

import pkgutil
from collections.abc import Iterable
from typing import Any

import cloudpickle

from bench.core.errors import BenchError, make_unknown_name_error
from bench.core.options import format_option
from bench.evaluation.configuration import Configuration
from bench.evaluation.fitting import METHOD_ERRORS
from bench.methods.callbacks import EpochCallback, EpochListener
from bench.methods.plugins.loading import describe_failure, import_file
from bench.storage.keys import compute_configuration_key


def resolve_callback(
    on_epoch: Any, configurations: Iterable[Configuration]
) -> EpochCallback | None:
    """Return the function that `on_epoch` is or names, if any of `configurations` has epochs."""
    if on_epoch is None:
        return None
    callback: EpochCallback = _import_function(on_epoch) if isinstance(on_epoch, str) else on_epoch
    if not callable(callback):
        raise BenchError(f"{format_option('on_epoch')} must be a function, not {callback!r}.")
    methods = (configuration.method for configuration in configurations)
    if not any(method.is_neural or method.has_epochs for method in methods):
        raise BenchError(
            f"None of the methods trains in epochs. Remove {format_option('on_epoch')}."
        )
    return callback


def _import_function(reference: str) -> Any:
    location, _, name = reference.rpartition(":")
    if not location:
        raise BenchError(f"{format_option('on_epoch')} takes FILE.py:function, not {reference!r}.")
    if location.endswith(".py"):
        members = vars(import_file(location))
        if name not in members:
            functions = [key for key, value in members.items() if callable(value)]
            raise make_unknown_name_error(f"function in {location}", name, functions)
        return members[name]
    try:
        return pkgutil.resolve_name(reference)
    except METHOD_ERRORS as error:
        raise BenchError(f"Cannot import {reference}: {describe_failure(error)}") from error


def check_picklable(callback: EpochCallback | None) -> None:
    """Raise `BenchError` if `callback` cannot be sent to a worker process."""
    try:
        cloudpickle.dumps(callback)
    except METHOD_ERRORS as error:
        raise BenchError(
            f"The function of {format_option('on_epoch')} cannot be sent to worker processes "
            f"({describe_failure(error)}). Open files and writers inside the function."
        ) from error


def make_epoch_listener(
    callback: EpochCallback | None, configuration: Configuration, seed: int, fold: int | None
) -> EpochListener | None:
    """Bind `callback` to one fit of `configuration`."""
    if callback is None:
        return None
    names = configuration.method_spec.name, configuration.tested_cohort.name
    return EpochListener(callback, compute_configuration_key(configuration), *names, seed, fold)
