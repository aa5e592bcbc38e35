"""The frequency bands that a linear probe relies on, and the groups' graph spectra."""

import math
from collections.abc import Iterator

import numpy as np

from bench.core.arrays import Array, ArrayDict
from bench.core.threads import map_threaded
from bench.datasets.cohort import Cohort
from bench.datasets.scans import Scans
from bench.datasets.targets import Target
from bench.methods.features.graphs import compute_correlation, standardize_signals, threshold_edges
from bench.methods.features.lapack import decompose_symmetric
from bench.methods.features.spectra import (
    TEMPORAL_BANDS,
    compute_band_indices,
    compute_fourier_basis,
    compute_temporal_masks,
)
from bench.methods.probe.base import BaseProbeMethod

EDGE_DENSITY = BAND_FRACTION = 0.2  # the paper's
MAX_SAMPLE_SIZE = 400  # enough for group means
MAX_ABLATED_SCANS = 120  # each band needs their features again


def compute_probe_outputs(method: BaseProbeMethod, features: Array) -> Array:
    """Compute scans × outputs."""
    return method.compute_logits(features).astype(np.float32).reshape(len(features), -1)


def select_sample(cohort: Cohort, size: int) -> Array:
    """Return the indices of about `size` scans at most, evenly spaced within each group."""
    return _subsample_groups(_assign_groups(cohort), size)


def _subsample_groups(groups: Array, size: int) -> Array:
    step = math.ceil(len(groups) / size)
    return np.concatenate([np.flatnonzero(groups == group)[::step] for group in np.unique(groups)])


def summarize_bands(method: BaseProbeMethod, cohort: Cohort, outputs: Array) -> ArrayDict:
    """Return each band's contribution to the groups' difference in `outputs`, and the spectra."""
    sample = select_sample(cohort, MAX_SAMPLE_SIZE)
    scans, groups = cohort.scans[sample], _assign_groups(cohort)[sample]
    subset = _subsample_groups(groups, MAX_ABLATED_SCANS)
    energy, bases = np.empty((len(scans), scans.rois), np.float32), {}
    for index, (basis, spectrum) in enumerate(map_threaded(_transform_scan, scans.signals)):
        energy[index] = (spectrum**2).mean(-1)
        if index in subset:
            bases[index] = basis
    group_energies = [energy[groups == group] for group in np.unique(groups)]
    errors = [group.std(0) / len(group) ** 0.5 for group in group_energies]
    summaries = {
        "spectrum_mean": np.stack([group.mean(0) for group in group_energies]),
        "spectrum_error": np.stack(errors),
    }

    scans = scans[subset]
    group_masks = [groups[subset] == group for group in np.unique(groups)]

    def compute_separation(values: Array) -> Array:
        """Sum each output's excess in its own group. A single output is the last group's."""
        pairs = zip(values.T, group_masks[-values.shape[1] :], strict=True)
        return np.asarray(sum(output[mask].mean() - output[~mask].mean() for output, mask in pairs))

    def compute_separation_for(signals: Array) -> Array:
        features = method.get_corrected_features(scans.with_signals(signals))
        return compute_separation(compute_probe_outputs(method, features))

    # Bands are removed from the common length, which is less than some methods read.
    full_separation = (
        compute_separation_for(scans.signals)
        if cohort.has_longer_scans
        else compute_separation(outputs[sample[subset].tolist()])
    )
    for band, filtered in _iter_band_ablations(scans, np.stack([bases[i] for i in subset])):
        with np.errstate(divide="ignore", invalid="ignore"):  # a constant model separates nothing
            summaries[f"band.{band}"] = 1 - compute_separation_for(filtered.mT) / full_separation
    return summaries


def _transform_scan(signals: Array) -> tuple[Array, Array]:
    """Return the graph Fourier basis of one scan, and its signals in that basis."""
    x = standardize_signals(signals)
    edges = threshold_edges(compute_correlation(x), EDGE_DENSITY)
    _, basis = compute_fourier_basis(
        edges, lambda matrix: decompose_symmetric(matrix.astype(np.float32))
    )
    return basis, basis.T @ x


def get_group_names(target: Target) -> tuple[str, ...]:
    """Return the names of the groups whose spectra are compared."""
    return target.class_names or ("lower", "higher")


def _assign_groups(cohort: Cohort) -> Array:
    """Return each scan's class or, for regression, its side of a median split."""
    if cohort.target.class_names:
        return cohort.labels
    return (cohort.labels.argsort().argsort() >= len(cohort) / 2).astype(int)


def _iter_band_ablations(scans: Scans, bases: Array) -> Iterator[tuple[str, Array]]:
    """Yield each band's name, and the signals (scans × ROIs × time) without that band."""
    signals = standardize_signals(scans.signals)
    spectra = bases.mT @ signals
    for band, indices in compute_band_indices(scans.rois, BAND_FRACTION).items():
        yield f"graph {band}", signals - bases[..., indices] @ spectra[:, indices]
    if "tr" in scans.available_inputs:
        for band, mask in zip(
            TEMPORAL_BANDS, compute_temporal_masks(scans.points, scans.tr), strict=True
        ):
            yield (
                f"temporal {band}",
                np.fft.irfft(np.fft.rfft(signals) * ~mask[:, None], scans.points),
            )
