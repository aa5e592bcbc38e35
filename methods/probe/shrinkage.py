"""Shrinkage of the probe's probabilities when few subjects have labels.

The penalty and the calibration slope come from the same held-out scores, so sampling error can
inflate the slope. A constant factor would leave those fits overconfident; a bound does not.
"""

import numpy as np
from scipy.special import logit

from bench.core.arrays import Array, ArrayDict
from bench.datasets.scans import Labelled
from bench.datasets.targets import Target
from bench.methods.features.sources import PRIMARY_SOURCE
from bench.methods.probe.heads import MIN_CLASS_PRIOR

MIN_UNSHRUNK_SUBJECTS = 60
LIMIT_SCALE = 2.0  # bounds a balanced probability at 0.60 for 10 subjects, and at 0.73 for 20


def needs_shrinkage(target: Target, training_count: int, validation_count: int) -> bool:
    """Return whether a probe with these counts of labelled subjects needs shrinkage."""
    subject_count = max(training_count, validation_count)
    return bool(target.class_names) and subject_count < MIN_UNSHRUNK_SUBJECTS


def fit_shrinkage(target: Target, train: Labelled, validation: Labelled | None) -> ArrayDict:
    """Compute the parameters of `shrink_logits`.

    Parameters
    ----------
    target : Target
        The prediction target.
    train, validation : Labelled
        Borrowed scans are not counted, since they are not used in the calibration.

    Returns
    -------
    dict of str to ndarray
        The logits of the decision threshold (`centre`) and the maximum distance from them
        (`limit`). Empty if no shrinkage is needed.
    """
    is_primary = train.scans.source == PRIMARY_SOURCE
    training_count = len(np.unique(train.people[is_primary]))
    validation_count = len(np.unique(validation.people)) if validation else 0
    if not needs_shrinkage(target, training_count, validation_count):
        return {}
    subject_count = max(training_count, validation_count)
    threshold = np.array(
        target.compute_threshold(train.labels[is_primary], train.people[is_primary])
    )
    centre = np.log(threshold.clip(MIN_CLASS_PRIOR)) if threshold.ndim else logit(threshold)
    limit = LIMIT_SCALE * subject_count / (MIN_UNSHRUNK_SUBJECTS - subject_count)
    return {"centre": centre, "limit": np.array(limit)}


def shrink_logits(logits: Array, centre: Array, limit: Array) -> Array:
    """Shrink `logits` to within `limit` of `centre`.

    The predicted class is preserved, and for two classes so is the ranking of scans.

    Parameters
    ----------
    logits : ndarray of shape (scans,) or (scans, classes)
    centre, limit : ndarray
        From `fit_shrinkage`.

    Returns
    -------
    ndarray
        The shrunk logits.
    """
    offsets = logits - centre
    distance = np.abs(offsets) if offsets.ndim == 1 else np.ptp(offsets, axis=1, keepdims=True)
    return np.asarray(centre + offsets / (1 + distance / limit))
