"""Measure the coverage of prediction sets and intervals, and the detection of atypical scans.

python benchmarks/prediction_sets.py simulation
python benchmarks/prediction_sets.py sites
python benchmarks/prediction_sets.py atypical [DIRECTORY OF ABIDE'S DPARSF AAL FILES]
python benchmarks/prediction_sets.py disclosure
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import bench
from bench.core.logging import suppress_logging
from bench.datasets.identity.duplicates import hash_names, unpack_deviations
from bench.datasets.scans import Scans
from bench.evaluation.fitting import compute_predictions
from bench.evaluation.metrics.binary import compute_auc
from bench.models.conformal import build_conformal_columns
from bench.models.outliers import fit_outlier_reference, mask_outliers

ROI_COUNT, TIMEPOINT_COUNT, POPULATION_SIZE = 16, 60, 3000
TRUNCATED_FILES = ("Pitt_0050015", "Pitt_0050060")
# The training subjects of each class, the effect size, and the number of training cohorts.
DESIGNS = [
    ((20, 20), 0.5, 25),
    ((60, 60), 0.0, 20),
    ((60, 60), 0.5, 10),
    ((200, 200), 0.5, 6),
    ((108, 12), 0.5, 20),
    ((360, 40), 0.5, 8),
    ((20, 20, 20), 0.5, 15),
    ((150, 100, 30), 0.5, 8),
    ((40, 40, 40), 1.5, 8),
    ((40,), 1.0, 30),
    ((300,), 1.0, 10),
]


def simulate_population(class_count, effect, rng):
    """Return matrices in which each class, or a score if `class_count` is 1, couples three ROIs."""
    series = rng.normal(size=(POPULATION_SIZE, TIMEPOINT_COUNT, ROI_COUNT))
    signal = effect * rng.normal(size=(POPULATION_SIZE, TIMEPOINT_COUNT, 1))
    if class_count == 1:
        labels, options = rng.uniform(size=POPULATION_SIZE), {"target": "score"}
        series[..., :3] += labels[:, None, None] * signal
    else:
        labels = np.arange(POPULATION_SIZE) % class_count
        options = {"target": "group", "classes": list(map(str, range(class_count)))}
        series += signal * (np.arange(ROI_COUNT) // 3 == labels[:, None])[:, None]
    return bench.make_cohort([np.corrcoef(values.T) for values in series], labels, **options)


def mask_covered(table, labels):
    if "lower" in table:
        return ((table["lower"] <= labels) & (labels <= table["upper"])).to_numpy()
    pairs = zip(labels, table["prediction_set"], strict=True)
    return np.array([str(label) in members.split("|") for label, members in pairs])


def measure_simulated_coverage(designs=DESIGNS, method="correlation-lr"):
    """Print the mean and the standard deviation over training cohorts of each class's coverage."""
    for sizes, effect, cohort_count in designs:
        rng = np.random.default_rng(0)
        population = simulate_population(len(sizes), effect, rng)
        strata = population.labels if len(sizes) > 1 else np.zeros(POPULATION_SIZE, int)
        coverages = []
        for _ in range(cohort_count):
            training, test = [], []
            for stratum, size in enumerate(sizes):
                indices = rng.permutation(np.flatnonzero(strata == stratum))
                training, test = [*training, *indices[:size]], [*test, *indices[size:][:300]]
            model = bench.fit(method, population[training])
            # The classes have no connectivity in common, so `predict` could reject the ROI order.
            predictions = compute_predictions(model.method, population.scans[test])
            table = pd.DataFrame(
                build_conformal_columns(model.calibration, population.target, predictions)
            )
            is_covered = mask_covered(table, population.labels[test])
            coverages.append(100 * is_covered.reshape(len(sizes), -1).mean(axis=1))
        mean, std = np.mean(coverages, axis=0), np.std(coverages, axis=0, ddof=1)
        print(sizes, effect, cohort_count, mean.round(1), std.round(1), flush=True)


def measure_site_coverage():
    """Fit tangent-lr without each site of ABIDE, and predict that site."""
    abide, tables = bench.load_cohort("abide"), []
    for site in np.unique(abide.scans.site):
        test = abide[abide.scans.site == site]
        table = bench.predict(bench.fit("tangent-lr", abide[abide.scans.site != site]), test)
        is_covered = mask_covered(table, test.labels)
        columns = {
            "controls": np.where(test.labels == 0, is_covered, np.nan),
            "patients": np.where(test.labels == 1, is_covered, np.nan),
            "one label": table["prediction_set"].str.len() == 1,
            "empty": table["prediction_set"] == "",
            "atypical": table["atypical"],
        }
        tables.append(pd.DataFrame(columns | {"site": site}))
    rows = pd.concat(tables)
    by_site = pd.concat([rows, rows.assign(site="all")]).groupby("site")
    print((100 * by_site.mean()).round(1).assign(subjects=by_site.size()).to_string())


def measure_atypical_rates(dparsf_directory=None):
    """Print the percentage of atypical scans, for a reference of 500 of ABIDE's subjects."""
    abide, rng = bench.load_cohort("abide"), np.random.default_rng(1)
    order = rng.permutation(len(abide))
    reference = fit_outlier_reference(abide.scans[order[:500]], abide.groups[order[:500]])
    clean = abide.scans.signals[order[500:]]
    clean = (clean - clean.mean(1, keepdims=True)) / clean.std(1, keepdims=True).clip(1e-9)
    noise, global_signal = rng.normal(size=clean.shape), clean.mean(2, keepdims=True)
    is_spike = np.arange(clean.shape[1])[:, None] % 20 == 0
    samples = {
        "unchanged": clean,
        "white noise of equal variance added": clean + noise,
        "noise in 30% of the ROIs": np.where(np.arange(116) < 35, noise, clean),
        "independent spikes": clean + 6 * is_spike * noise,
        "global spikes": clean + 6 * is_spike * noise[..., :1] * (1 + noise[:, 1:2] / 2),
        "global signal regression": clean - global_signal @ (np.linalg.pinv(global_signal) @ clean),
        "half the length": clean[:, :85],
        "adhd": bench.load_cohort("adhd").scans.signals,
    }
    if dparsf_directory:
        files = sorted(Path(dparsf_directory).glob("*.1D"))
        complete = [path for path in files if not path.name.startswith(TRUNCATED_FILES)]
        samples["dparsf"] = [np.loadtxt(path)[:170] for path in complete]
    for name, series in samples.items():
        is_atypical = np.array([mask_outliers(reference, Scans.of([scan])) for scan in series])
        print(f"{name}: {100 * is_atypical.mean():.1f}% of {len(series)}")


def measure_disclosure():
    """Print how well a stored model's own arrays give the labels of its training subjects."""
    abide = bench.load_cohort("abide")
    model = bench.fit("tangent-lr", abide, skip_cross_validation=True)
    scores = unpack_deviations(model.sketch) @ model.method.state["probe.weight"].numpy()
    indices = np.searchsorted(model.sketch["scans"], hash_names(abide.scans.ids.tolist()))
    print(f"AUC {100 * compute_auc(abide.labels, scores[indices]):.1f}")


MEASUREMENTS = {
    "simulation": measure_simulated_coverage,
    "sites": measure_site_coverage,
    "atypical": measure_atypical_rates,
    "disclosure": measure_disclosure,
}

if __name__ == "__main__":
    with suppress_logging(), warnings.catch_warnings(action="ignore", category=bench.BenchWarning):
        MEASUREMENTS[sys.argv[1]](*sys.argv[2:])
