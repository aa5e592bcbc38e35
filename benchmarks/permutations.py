"""Time `--permutations` against scikit-learn's `permutation_test_score` on precomputed features.

python benchmarks/permutations.py --dataset abide
"""

import tempfile
import time
import warnings

import typer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import permutation_test_score
from stopwatch import measure_command

import bench
from bench.evaluation import fitting
from bench.evaluation.protocols.cross_validation import CrossValidation
from bench.methods.registry import resolve_method


def time_scikit_learn(cohort: bench.Cohort, permutation_count: int) -> float:
    """Time scikit-learn on the same folds and labels with all cores, excluding the features."""
    tangent = fitting.pretrain_method(resolve_method("tangent-lr").method, cohort.scans, 0, "cpu")
    features = tangent.get_corrected_features(cohort.scans)
    folds = [(split.labelled, split.test) for split in CrossValidation().get_splits(cohort, 0)]
    start_time = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        permutation_test_score(
            LogisticRegressionCV(),
            features,
            cohort.labels,
            cv=folds,
            scoring="roc_auc",
            n_permutations=permutation_count - 1,  # it also fits the true labels
            n_jobs=-1,
        )
    return time.perf_counter() - start_time


def main(dataset: str = "abide", permutations: int = 1000, peer_permutations: int = 21) -> None:
    print("| Code | Permutations | Seconds | Seconds per permutation |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as results_directory:
        command = f"-m bench run --methods tangent-lr --dataset {dataset} --seeds 1 --permutations"
        seconds, _ = measure_command(
            *command.split(), str(permutations), "--results", results_directory
        )
    print(f"| `bench run` | {permutations} | {seconds:.1f} | {seconds / permutations:.3f} |")
    seconds = time_scikit_learn(bench.load_cohort(dataset), peer_permutations)
    mean_seconds = seconds / peer_permutations
    print(f"| scikit-learn | {peer_permutations} | {seconds:.1f} | {mean_seconds:.3f} |")


if __name__ == "__main__":
    typer.run(main)
