"""Small synthetic cohort with a known group difference."""

from typing import override

import numpy as np

from bench.core.arrays import Array
from bench.datasets.builtin.base import BuiltInCohort
from bench.datasets.cohort import Atlas, Cohort
from bench.datasets.normalization import normalize_category
from bench.datasets.options import CohortOptions
from bench.datasets.preparation.screening import assemble_cohort, screen_records
from bench.datasets.raw_cohort import RawCohort, Record

EFFECT_ROIS = (1, 6, 11, 12)  # ROIs that share a high-frequency signal in patients
SITES = ("North", "South", "West")
MODULE_COUNT = 4
SUBTYPE_ROIS = {"a": (0, 5, 10), "b": (2, 7, 13), "c": (3, 8, 14)}  # coupled in each subtype
SCORE_ROIS = (0, 4, 9, 15)


class Synthetic(BuiltInCohort):
    """Cohort that is generated from a fixed seed on every load."""

    name = "synthetic"
    description = "120 simulated subjects at three sites, with a known group difference"

    @override
    def load_raw_cohort(self, options: CohortOptions) -> RawCohort:
        raw_cohort = make_synthetic_raw_cohort()
        _add_alternative_targets(raw_cohort, normalize_category(options.target or ""))
        return raw_cohort


def make_synthetic_raw_cohort(
    subject_count: int = 120,
    roi_count: int = 16,
    timepoint_count: int = 64,
    effect: float = 0.7,
    seed: int = 0,
) -> RawCohort:
    """Simulate low-frequency signals in four modules, with site effects.

    Site and diagnosis are independent.

    Parameters
    ----------
    subject_count, roi_count, timepoint_count : int
        The size of the cohort. Each subject has one scan.
    effect : float
        The amplitude of the signal that patients share in `EFFECT_ROIS`.
    seed : int
        The random seed.
    """
    rng = np.random.default_rng(seed)
    effect_rois = [roi for roi in EFFECT_ROIS if roi < roi_count]
    module_indices = np.arange(roi_count) * MODULE_COUNT // roi_count
    site_loadings = rng.normal(0, 0.25, (len(SITES), roi_count))

    def sample_signals(signal_count: int, peak_frequency: float) -> Array:
        """Sample unit-variance noise around `peak_frequency`, in cycles per time point."""
        gain = np.exp(-(((np.fft.rfftfreq(timepoint_count) - peak_frequency) / 0.08) ** 2)) + 0.15
        spectrum = np.fft.rfft(rng.normal(size=(signal_count, timepoint_count))) * gain
        signals = np.fft.irfft(spectrum, timepoint_count)
        return np.asarray(signals / signals.std(axis=1, keepdims=True)).T

    records = []
    for index in range(subject_count):
        label, site_index = index % 2, index // 2 % len(SITES)
        series = (
            sample_signals(roi_count, 0.04)
            + 0.8 * sample_signals(MODULE_COUNT, 0.04)[:, module_indices]
        )
        series += sample_signals(1, 0.04) * site_loadings[site_index]
        series[:, effect_rois] += label * effect * sample_signals(1, 0.14)
        records.append(
            Record(
                subject=f"s{index:04d}",
                label=label,
                series=series.astype(np.float32),
                site=SITES[site_index],
                sex="MF"[rng.integers(2)],
                age=round(rng.uniform(8, 30), 1),
                motion=round(rng.gamma(3, 0.04), 3),
                tr=2.0,
            )
        )
    angles = np.linspace(0, 2 * np.pi, roi_count, endpoint=False)
    centres = tuple(
        (50 * np.sin(angle), 65 * np.cos(angle) - 18, 20 + 20 * np.cos(3 * angle))
        for angle in angles
    )
    atlas = Atlas(
        names=tuple(f"ROI_{roi:02d}" for roi in range(roi_count)),
        centres=centres,
        networks=tuple(f"Module {index + 1}" for index in module_indices),
    )
    return RawCohort("synthetic", records, atlas, "synthetic", built_in=True)


def _add_alternative_targets(raw_cohort: RawCohort, target: str) -> None:
    """Add the columns `subtype` and `score`. Only the one named by `target` affects the signals."""
    rng = np.random.default_rng(1)
    for index, record in enumerate(raw_cohort.records):
        subtype, score = list(SUBTYPE_ROIS)[index // 6 % len(SUBTYPE_ROIS)], rng.uniform(0, 40)
        record.cells = {"subtype": subtype, "score": f"{score:.1f}"}
        phase, time = rng.uniform(0, 2 * np.pi), np.arange(record.timepoint_count)[:, None]
        oscillation = np.sin(2 * np.pi * rng.uniform(0.1, 0.2) * time + phase)
        if target == "subtype":
            record.values[:, SUBTYPE_ROIS[subtype]] += 2 * oscillation
        elif target == "score":
            record.values[:, SCORE_ROIS] += score / 12 * oscillation


def make_synthetic_cohort(
    subject_count: int = 120,
    roi_count: int = 16,
    timepoint_count: int = 64,
    effect: float = 0.7,
    seed: int = 0,
) -> Cohort:
    """Return `make_synthetic_raw_cohort` with these arguments as a screened cohort."""
    raw_cohort = make_synthetic_raw_cohort(subject_count, roi_count, timepoint_count, effect, seed)
    return assemble_cohort(screen_records(raw_cohort, CohortOptions()))
