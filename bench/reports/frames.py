"""Stored results as tidy DataFrames, whose first columns identify the configuration."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bench.core.arrays import Array
from bench.core.errors import BenchError
from bench.core.options import format_option
from bench.datasets.targets import DEFAULT_THRESHOLD, Target, Threshold
from bench.reports.comparisons import estimate_mean, summarize_scores
from bench.reports.groups import group_comparable
from bench.reports.learning import compute_learning_flags
from bench.reports.permutations import PermutationResult, run_permutation_tests
from bench.reports.pooling import compute_ranks, select_disjoint_cohorts
from bench.reports.sites import compute_site_scores
from bench.storage.records import ConfigurationIdentity, StoredFit
from bench.storage.store import ConfigurationResults

IDENTITY_COLUMNS = list(ConfigurationIdentity._fields)


def list_standard_metrics(results: Sequence[ConfigurationResults]) -> list[str]:
    """List the names of the metrics of any of `results`, without the diagnostic metrics."""
    return list(dict.fromkeys(name for result in results for name in result.scoring.metrics))


def list_all_metrics(results: Sequence[ConfigurationResults]) -> list[str]:
    """List the names of the standard and diagnostic metrics of any of `results`."""
    return list(dict.fromkeys(name for result in results for name in result.scoring.all_metrics))


def build_summary_frame(
    results: Sequence[ConfigurationResults],
    metric_names: Sequence[str] = (),
    shared_ids: str | None = None,
) -> pd.DataFrame:
    """Build one row per configuration and metric. By default, omit only optional metrics."""
    keys = [
        (result, name)
        for result in results
        for name in result.scoring.all_metrics
        if result.fits
        and (name in metric_names if metric_names else name not in result.scoring.optional_metrics)
    ]
    estimates = [estimate_mean(*key) for key in keys]
    rows = [
        (*result.identity, name, *summarize_scores(result, name), estimate.low, estimate.high)
        for (result, name), estimate in zip(keys, estimates, strict=True)
    ]
    columns = ["metric", "mean", "std", "fits", "ci_low", "ci_high"]
    frame = pd.DataFrame(rows, columns=IDENTITY_COLUMNS + columns)
    trailing_columns: dict[str, object] = {"test": [estimate.test for estimate in estimates]}
    if any(result.null_scores for result in results):
        tests_by_metric = {
            name: run_permutation_tests(results, name) for name in {name for _, name in keys}
        }
        tests = [tests_by_metric[name].get(result, PermutationResult()) for result, name in keys]
        frame["p_permutation"] = [test.p_value for test in tests]
        trailing_columns["p_permutation_adjusted"] = [test.adjusted_p_value for test in tests]
        trailing_columns["permutation_observed"] = [test.observed_score for test in tests]
    if mean_ranks := _compute_mean_ranks(results, shared_ids):
        trailing_columns["mean_rank"] = [mean_ranks.get(key, np.nan) for key in keys]
    return frame.assign(**trailing_columns)


def _compute_mean_ranks(
    results: Sequence[ConfigurationResults], shared_ids: str | None
) -> dict[tuple[ConfigurationResults, str], float]:
    """Return the mean rank over cohorts, for each ranked configuration and standard metric."""
    mean_ranks = {}
    for group in group_comparable(results):
        cohorts = select_disjoint_cohorts(group, shared_ids).cohorts
        for name in group[0].scoring.metrics if len(cohorts) > 1 else ():
            ranks = compute_ranks(cohorts, name)
            by_row = ranks.mean(axis=1).to_dict()
            for result in group:
                if result.identity.dataset in ranks and result.row_key in by_row:
                    mean_ranks[result, name] = by_row[result.row_key]
    return mean_ranks


def build_site_frame(results: Sequence[ConfigurationResults]) -> pd.DataFrame:
    """Build one row per configuration, site and metric."""
    rows = [
        (*result.identity, site, metric_name, mean)
        for result in results
        for site, scores in compute_site_scores(result).items()
        for metric_name, mean in scores.items()
    ]
    return pd.DataFrame(rows, columns=[*IDENTITY_COLUMNS, "site", "metric", "mean"])


def build_fit_frame(results: Sequence[ConfigurationResults]) -> pd.DataFrame:
    """Build one row per fit. A failed fit has an `error` and no scores."""
    rows = []
    for result in results:
        identity = result.identity._asdict()
        flags = compute_learning_flags(result)
        for index, fit in enumerate(result.fits):
            scores = {name: result.scores[name][index] for name in result.scoring.metrics}
            details = {
                "seconds": fit.total_seconds,
                "device": fit.device,
                "version": fit.versions["fenet-bench"],
                "error": "",
                "threshold": np.nan if isinstance(fit.threshold, list) else fit.threshold,
                "learning_flags": " ".join(flags[index]),
                "training_score": np.nan if fit.training_score is None else fit.training_score,
            }
            rows.append(identity | {"seed": fit.seed, "fold": fit.fold} | scores | details)
        for fit in result.failures:
            rows.append(identity | {"seed": fit.seed, "fold": fit.fold, "error": fit.error})
    detail_columns = ["seconds", "device", "version", "error", "threshold"]
    detail_columns += ["learning_flags", "training_score"]
    columns = [*IDENTITY_COLUMNS, "seed", "fold", *list_standard_metrics(results), *detail_columns]
    return pd.DataFrame(rows, columns=columns)


def build_prediction_frame(
    results: Sequence[ConfigurationResults], per_scan: bool = False
) -> pd.DataFrame:
    """Build one row per test prediction or, with `per_scan`, per test scan.

    Multiclass, continuous and per-session targets append further columns.
    """
    columns = [*IDENTITY_COLUMNS, "seed", "fold", "subject", "label", "probability", "scans"]
    frames = [_tabulate_predictions(result, per_scan) for result in results if result.fits]
    if not frames:
        return pd.DataFrame(columns=columns)
    frame = pd.concat(frames, ignore_index=True)
    columns += sorted(frame.columns, key=lambda name: name == "session")
    return frame.reindex(columns=list(dict.fromkeys(columns)))


def _tabulate_predictions(result: ConfigurationResults, per_scan: bool) -> pd.DataFrame:
    fits = [_expand_to_scans(result, fit) for fit in result.fits] if per_scan else result.fits
    target, test_sizes = result.scoring.target, [fit.test_size for fit in fits]
    labels = np.concatenate([fit.labels for fit in fits])
    predictions = np.concatenate([fit.probabilities for fit in fits])
    columns = {
        **result.identity._asdict(),
        "seed": np.repeat([fit.seed for fit in fits], test_sizes),
        "fold": np.repeat([fit.fold for fit in fits], test_sizes),
        "subject": [subject for fit in fits for subject in fit.subjects],
        "scans": [names for fit in fits for names in fit.scans or [""] * fit.test_size],
    }
    if fits[0].sessions:
        columns["session"] = [session for fit in fits for session in fit.sessions]
    if result.metadata.cohort.is_binary:
        return pd.DataFrame(columns | {"label": labels, "probability": predictions})
    columns["label"] = np.array(target.class_names)[labels] if target.class_names else labels
    return pd.DataFrame(columns | build_prediction_columns(target, predictions))


def _expand_to_scans(result: ConfigurationResults, fit: StoredFit) -> StoredFit:
    """Return `fit` with one entry per scan in the fields that `_tabulate_predictions` reads."""
    if not fit.per_scan:
        cohort = result.metadata.cohort
        if cohort.scans > cohort.people and any("; " in names for names in fit.scans):
            raise BenchError(
                f"{result.identity.method} on {cohort.name} was stored by an earlier release, with "
                f"only each subject's mean prediction. For {format_option('per_scan', True)}, run "
                f"it again with another {format_option('results')} directory."
            )
        return fit
    indices = [scan.subject_index for scan in fit.per_scan]
    return replace(
        fit,
        subjects=[fit.subjects[index] for index in indices],
        sessions=fit.sessions and [fit.sessions[index] for index in indices],
        labels=[fit.labels[index] for index in indices],
        scans=[scan.scan for scan in fit.per_scan],
        probabilities=[scan.prediction for scan in fit.per_scan],
    )


def build_prediction_columns(
    target: Target, predictions: Array, threshold: Threshold = DEFAULT_THRESHOLD
) -> dict[str, Array]:
    """Convert a method's output to the columns of `bench predict` and `bench export`.

    Parameters
    ----------
    target : Target
        The predicted variable.
    predictions : ndarray of shape (sample_count,) or (sample_count, class_count)
        Probabilities, or the predicted values of a continuous target.
    threshold : float or list of float
        The decision threshold, or one per class.

    Returns
    -------
    dict of str to ndarray
        `prediction`; also `probability` for a classification; and `probability_CLASS` for each
        class of a multiclass target.
    """
    predicted_labels = target.predict_labels(predictions, threshold)
    if not target.class_names:
        return {"prediction": predicted_labels}
    if target.column:  # only the default target is shown as 0 and 1
        predicted_labels = np.array(target.class_names)[predicted_labels]
    if predictions.ndim == 1:
        return {"probability": predictions, "prediction": predicted_labels}
    class_probabilities = zip(target.class_names, predictions.T, strict=True)
    return {
        "probability": predictions.max(axis=1),
        "prediction": predicted_labels,
        **{f"probability_{name}": values for name, values in class_probabilities},
    }


def build_search_frame(results: Sequence[ConfigurationResults]) -> pd.DataFrame:
    """Build one row per fit and hyperparameter, with the value that the search selected."""
    rows = [
        (*result.identity, fit.seed, fit.fold, *item, result.scoring.scale * fit.search.inner_auc)
        for result in results
        for fit in result.fits
        if fit.search
        for item in fit.search.chosen.items()
    ]
    if not rows:
        raise BenchError(
            f"None of these fits came from a search. Run with {format_option('search')}."
        )
    columns = [*IDENTITY_COLUMNS, "seed", "fold", "setting", "value", "inner_auc"]
    frame = pd.DataFrame(rows, columns=columns, dtype=object)
    # `value` keeps the object dtype, since a float column would turn a width of 64 into 64.0.
    return frame.infer_objects().assign(value=frame["value"])
