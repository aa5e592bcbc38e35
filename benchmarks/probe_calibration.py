"""Measure the accuracy of the probe's confident predictions, by the number of labelled subjects.

python benchmarks/probe_calibration.py
"""

from collections import defaultdict

import numpy as np
import pandas as pd

import bench
from bench.evaluation import fitting
from bench.evaluation.protocols.cross_validation import CrossValidation
from bench.methods.probe import shrinkage
from bench.methods.registry import resolve_method

CONFIDENT_PROBABILITY = 0.75
HELD_OUT_SITES = ("UM", "LEUVEN", "YALE")  # the shrinkage was designed without them


def measure_calibration(cohort, method_name, label_counts, seed_count=10):
    """Return the coverage, confidence and accuracy of confident predictions, and Brier score."""
    outcomes = defaultdict(list)
    for seed in range(seed_count):
        for fold, full_split in enumerate(CrossValidation(1.0).get_splits(cohort, seed)):
            untrained = resolve_method(method_name).method
            pretrained = fitting.pretrain_method(
                untrained, cohort.scans[full_split.pretrain], seed, "cpu"
            )
            for label_count in label_counts:
                split = CrossValidation(label_count / len(full_split.train)).get_splits(
                    cohort, seed
                )[fold]
                method = fitting.fit_method(pretrained, cohort.select_labelled(split.labelled))
                predicted = fitting.compute_predictions(method, cohort.scans[split.test])
                outcomes[label_count].append([predicted, cohort.labels[split.test]])
    rows = {}
    for label_count, fit_outcomes in outcomes.items():
        predicted, labels = np.concatenate(fit_outcomes, axis=1)
        confident = pd.DataFrame(
            {
                "confidence": np.maximum(predicted, 1 - predicted),
                "accuracy": (predicted > 0.5) == labels,
            }
        ).query(f"confidence > {CONFIDENT_PROBABILITY}")
        brier = np.mean((predicted - labels) ** 2)
        rows[label_count] = {
            "coverage": len(confident) / len(labels),
            **confident.mean(),
            "brier": brier,
        }
    return 100 * pd.DataFrame(rows).T.rename_axis("labels")


def main():
    """Print the table for ABIDE and for its held-out sites, with and without shrinkage."""
    abide = bench.load_cohort("abide")
    cohorts = {"abide": abide, "held-out sites": abide[np.isin(abide.scans.site, HELD_OUT_SITES)]}
    for min_subjects in (shrinkage.MIN_UNSHRUNK_SUBJECTS, 0):
        shrinkage.MIN_UNSHRUNK_SUBJECTS = min_subjects
        for name, cohort in cohorts.items():
            table = measure_calibration(cohort, "tangent-lr", (10, 20, 30, 48), seed_count=4)
            print(name, "shrunk" if min_subjects else "unshrunk")
            print(table.round(1).to_string(), flush=True)


if __name__ == "__main__":
    main()
