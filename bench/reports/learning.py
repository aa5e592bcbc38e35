"""Flags for fits that may have learned nothing, from their stored predictions and loss curves."""

from collections import Counter
from collections.abc import Sequence
from math import sqrt
from statistics import fmean

import numpy as np

from bench.storage.records import PublishedFit, StoredFit
from bench.storage.store import ConfigurationResults

# The flags are written to CSV files, so their spelling must not change.
CONSTANT, LOW_VARIANCE, FLAT_LOSS = "constant", "low-variance", "flat-loss"
MIN_PREDICTION_STD = 0.02  # as a fraction of the labels' standard deviation
MIN_LOSS_CHANGE = 0.02  # as a fraction of the initial loss
MIN_LOSS_Z_SCORE = 3.0
MIN_QUICK_TRAINING_GAIN = 0.2  # as a fraction of the range from chance to a perfect score
MIN_UNSHRUNK_SUBJECTS = 60  # that of `methods.probe.shrinkage`, whose import would load torch


def compute_learning_flags(result: ConfigurationResults) -> list[tuple[str, ...]]:
    """Return the flags of each of `result.fits`. A `PublishedFit` has its flags stored."""
    if result.identity.method == "majority":
        return [()] * len(result.fits)
    label_std = _compute_label_std(result)
    return [
        fit.learning_flags if isinstance(fit, PublishedFit) else _flag_fit(result, fit, label_std)
        for fit in result.fits
    ]


def count_learning_flags(result: ConfigurationResults) -> Counter[str]:
    """Count the fits of `result` that have each flag."""
    return Counter(flag for flags in compute_learning_flags(result) for flag in flags)


def is_flagged(result: ConfigurationResults) -> bool:
    """Return whether more than half of the fits of `result` have a flag."""
    return 2 * sum(map(bool, compute_learning_flags(result))) > len(result.fits)


def describe_learning_flags(result: ConfigurationResults) -> list[str]:
    """Return sentences on the flags of `result`. Only constant fits are reported in any number."""
    counts, sentences = count_learning_flags(result), []
    if counts[CONSTANT]:
        sentences.append(
            f"{counts[CONSTANT]} fits gave constant predictions, the same for every scan. Training "
            "found no signal, or diverged."
        )
    if not is_flagged(result):
        return sentences
    descriptions = {LOW_VARIANCE: "the predictions hardly vary", FLAT_LOSS: "the loss hardly moved"}
    if clauses := [
        f"{description} in {counts[flag]} of {len(result.fits)} fits"
        for flag, description in descriptions.items()
        if counts[flag]
    ]:
        sentences.append(f"{', and '.join(clauses)}.")
    if scores := [fit.training_score for fit in result.fits if fit.training_score is not None]:
        metric = result.scoring.metrics[result.scoring.primary_metric]
        sentences[-1] += f" The training {metric.title} is {metric.format_value(fmean(scores))}."
    return sentences


def _compute_label_std(result: ConfigurationResults) -> float:
    """Compute the standard deviation of the test labels, or the largest of the class indicators."""
    labels = np.array([label for fit in result.fits for label in fit.labels])
    if not len(labels):
        return 0.0
    if class_names := result.scoring.target.class_names:
        return float((labels[:, None] == np.arange(len(class_names))).std(axis=0).max())
    return float(labels.std())


def _flag_fit(result: ConfigurationResults, fit: StoredFit, label_std: float) -> tuple[str, ...]:
    metadata, flags = result.metadata, [CONSTANT] if fit.is_constant else []
    # An untrained control, and a model of uninformative covariates, are expected to learn nothing.
    if metadata.method.settings.get("epochs") == 0 or metadata.method.name == "confounds":
        return tuple(flags)
    curves = {stage: curve for stage, curve in fit.curves.items() if stage != "validation"}
    if metadata.variant.quick and "fit" in curves and not _has_chance_training_score(result, fit):
        return tuple(flags)  # after a tenth of its epochs, a working network has hardly moved
    if not flags and fit.test_size > 1 and not _is_shrunk_probe(result, fit):
        prediction_std = np.std(fit.probabilities, axis=0).max()
        flags += [LOW_VARIANCE] if prediction_std < MIN_PREDICTION_STD * label_std else []
    if any(
        is_flat_curve(curve, allow_noise=stage == "fit" or not metadata.variant.quick)
        for stage, curve in curves.items()
    ):
        flags.append(FLAT_LOSS)
    return tuple(flags)


def _has_chance_training_score(result: ConfigurationResults, fit: StoredFit) -> bool:
    scoring = result.scoring
    max_gain = scoring.metrics[scoring.primary_metric].max_value - scoring.chance_level
    min_score = scoring.chance_level + MIN_QUICK_TRAINING_GAIN * max_gain
    return fit.training_score is not None and fit.training_score < min_score


def _is_shrunk_probe(result: ConfigurationResults, fit: StoredFit) -> bool:
    """Return whether `fit` is a linear probe with so few labels that it shrinks its predictions."""
    uses_probe = result.metadata.method.uses_probe
    if uses_probe is None:  # stored by an earlier release; a probe has no curve of its own
        uses_probe = "fit" not in fit.curves
    return uses_probe and fit.labelled_size < MIN_UNSHRUNK_SUBJECTS


def is_flat_curve(losses: Sequence[float], allow_noise: bool = True) -> bool:
    """Return whether the loss stayed at its initial level. An adversarial loss may also rise.

    Parameters
    ----------
    losses : sequence of float
        The loss of each epoch. Fewer than two give False.
    allow_noise : bool
        If true, the mean of the second half is compared with the first epoch and with the first
        tenth, and a change within the noise between epochs does not count. If false, all losses
        must lie within `MIN_LOSS_CHANGE`.
    """
    curve = np.array(losses)
    if len(curve) < 2:
        return False
    if not allow_noise:
        return bool(np.ptp(curve) <= MIN_LOSS_CHANGE * abs(curve[0]))
    final = curve[len(curve) // 2 :]
    noise_std = np.diff(final).std() / sqrt(2) if len(final) > 1 else 0.0
    for initial in (curve[:1], curve[: max(1, len(curve) // 10)]):
        standard_error = noise_std * sqrt(1 / len(initial) + 1 / len(final))
        tolerance = max(MIN_LOSS_CHANGE * abs(initial.mean()), MIN_LOSS_Z_SCORE * standard_error)
        if abs(final.mean() - initial.mean()) > tolerance:
            return False
    return True
