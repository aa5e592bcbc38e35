"""Detection of atypical scans."""

import numpy as np
import pytest
from helpers import make_small_cohort

from bench.datasets.scans import Scans
from bench.models.outliers import fit_outlier_reference, mask_outliers

SCANS = make_small_cohort(subject_count=400, roi_count=16, timepoint_count=64).scans


@pytest.mark.parametrize(("scan_count", "rate"), [(19, 0.05), (99, 0.02)])
def test_false_positive_rate_holds_for_new_scans(scan_count, rate):
    rng, rates = np.random.default_rng(0), []
    for _ in range(12):
        training, test = np.split(rng.permutation(len(SCANS)), [scan_count])
        reference = fit_outlier_reference(SCANS[training], np.arange(scan_count))
        rates.append(mask_outliers(reference, SCANS[test[:150]]).mean())
    assert reference["false_positive_rate"] == rate
    assert rate / 3 < np.mean(rates) < 1.6 * rate


def test_copies_within_group_do_not_lower_threshold():
    indices = np.arange(20).repeat(3)
    single = fit_outlier_reference(SCANS[:20], np.arange(20))
    repeated = fit_outlier_reference(SCANS[indices], indices)
    assert repeated["threshold"] == pytest.approx(single["threshold"], rel=1e-3)


@pytest.mark.parametrize(
    "corrupt",
    [
        pytest.param(lambda x, noise: x + 3 * noise, id="noise"),
        pytest.param(lambda x, noise: x + 12 * (np.arange(64)[:, None] % 16 == 0), id="spikes"),
        pytest.param(lambda x, noise: x - x.mean(2, keepdims=True), id="global signal removal"),
    ],
)
def test_mask_outliers_detects_corruption(corrupt):
    reference, signals = fit_outlier_reference(SCANS[:100], np.arange(100)), SCANS.signals[100:200]
    corrupted = corrupt(signals, np.random.default_rng(0).normal(size=signals.shape))
    assert mask_outliers(reference, Scans.of(corrupted)).mean() > 0.9
