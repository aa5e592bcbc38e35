"""The calls with which each release generated its `fixtures/format-N/pinned.json`."""

from pathlib import Path

from helpers import fit_folds, make_method

import bench
from bench.datasets.builtin.synthetic import make_synthetic_cohort
from bench.evaluation.protocols.cross_validation import CrossValidation

ONE_SEED = {"seeds": 1, "jobs": 1, "device": "cpu"}
ALL_LABELS = {"labels": 1, **ONE_SEED}
SHORT_TRAINING = {"epochs": 4, "tuning_epochs": 4, "precision": "float32"}
LABEL_FRACTIONS = {1: 0.2, 2: 1.0}  # used for the pinned keys and predictions, by format version

FORMAT_1_RUNS = {
    "paper": lambda: bench.run("tangent-lr", "synthetic", protocol="paper", **ONE_SEED),
    "site": lambda: bench.run("tangent-lr", "synthetic", protocol="site", **ONE_SEED),
    "shuffled": lambda: bench.run(
        "majority", "synthetic", shuffle_labels=True, labels=1, folds=3, **ONE_SEED
    ),
    "excluded": lambda: bench.run("majority", "synthetic", max_motion=0.2, length=40, **ONE_SEED),
    "grid": lambda: bench.run("tangent-lr", "synthetic", search="grid", folds=2, **ONE_SEED),
    "tpe": lambda: bench.run(
        "fenet", "synthetic", search="tpe", trials=2, vary="gamma", quick=True, folds=2, **ONE_SEED
    ),
    "transfer": lambda: bench.study("transfer", "synthetic", "tangent-lr", folds=2, **ONE_SEED),
}
FORMAT_2_RUNS = {
    "confounds": lambda: bench.run(
        "tangent-lr", "synthetic", adjust="age", harmonise="site", **ALL_LABELS
    ),
    "score": lambda: bench.run("tangent-lr", "synthetic", target="score", **ONE_SEED),
    "classes": lambda: bench.run("tangent-lr", "synthetic", target="subtype", **ALL_LABELS),
    "borrow": lambda: bench.run(
        "tangent-lr", "synthetic", exclude_sites="West", borrow="synthetic", **ALL_LABELS
    ),
    "pretrain-on": lambda: bench.run(
        "tangent-lr", "synthetic", exclude_sites="West", pretrain_on="synthetic", **ALL_LABELS
    ),
    "test-on": lambda: bench.run(
        "tangent-lr", "synthetic", test_on="synthetic[only-sites=West]", **ALL_LABELS
    ),
    "halving": lambda: bench.run(
        "tangent-lr", "synthetic", search="halving", trials=3, folds=3, **ALL_LABELS
    ),
}
RUNS = {1: FORMAT_1_RUNS, 2: FORMAT_2_RUNS}


def list_result_directories():
    results_directory = Path("results/runs")
    directories = [*results_directory.glob("*-*/"), *results_directory.glob("searches/*")]
    return sorted(path.relative_to(results_directory).as_posix() for path in directories)


def predict_first_fold(name, label_fractions):
    """Return the first fold's test probabilities for each of `label_fractions`.

    The fits share one pre-training, of four epochs in float32.
    """
    declared = {} if name == "fenet-untrained" else make_method(name).settings
    settings = {setting: value for setting, value in SHORT_TRAINING.items() if setting in declared}
    cohort = make_synthetic_cohort()
    splits = [CrossValidation(fraction).get_splits(cohort, 0)[0] for fraction in label_fractions]
    return [
        list(fit.probabilities) for fit in fit_folds(make_method(name, **settings), cohort, *splits)
    ]
