"""Reading stored results. These functions need neither torch nor the data."""

from pathlib import Path

import pandas as pd

from bench.api.public import publish_options
from bench.core.errors import BenchError
from bench.core.options import format_option
from bench.evaluation.studies.registry import get_study
from bench.reports import frames
from bench.reports.comparison_frames import build_comparison_frame, build_pooled_frame
from bench.reports.options import TableOptions, validate_shared_ids
from bench.reports.printing import save_requested_figures
from bench.reports.tables.assembly import render_tables
from bench.storage.paths import DEFAULT_RESULTS_DIRECTORY
from bench.storage.selection import SelectionOptions
from bench.storage.store import read_results


@publish_options
def table(
    results: Path | str = DEFAULT_RESULTS_DIRECTORY,
    study: str | None = "main",
    *,
    selection: SelectionOptions,
) -> pd.DataFrame:
    """Summarize each configuration's scores, with confidence intervals.

    Parameters
    ----------
    results : str or Path
        The results directory.
    study : str
        A study's name, or `main` for the results of `run`.
    {options}

    Returns
    -------
    DataFrame
        One row per configuration and metric: `mean`, `std`, `ci_low` and `ci_high` in percent,
        the number of `fits`, and the `test` behind the interval. After a permutation test, also
        `p_permutation`, `p_permutation_adjusted`, and the `permutation_observed` that was tested.
        With several cohorts that share no subjects, also the `mean_rank` over them.
    """
    return frames.build_summary_frame(read_results(Path(results), study, selection))


@publish_options
def site_table(
    results: Path | str = DEFAULT_RESULTS_DIRECTORY,
    study: str | None = "main",
    *,
    selection: SelectionOptions,
) -> pd.DataFrame:
    """Compute each configuration's scores at each site.

    Parameters
    ----------
    results : str or Path
        The results directory.
    study : str
        A study's name, or `main` for the results of `run`.
    {options}

    Returns
    -------
    DataFrame
        One row per configuration, site and metric, with the `mean` over seeds in percent.
    """
    return frames.build_site_frame(read_results(Path(results), study, selection))


@publish_options
def format_table(
    results: Path | str = DEFAULT_RESULTS_DIRECTORY,
    study: str = "main",
    *,
    options: TableOptions,
    selection: SelectionOptions,
) -> str:
    """Return the text that `bench table` writes to a file or a pipe.

    Parameters
    ----------
    results : str or Path
        The results directory.
    study : str
        A study's name, or `main` for the results of `run`.
    {options}

    Returns
    -------
    str
        Markdown, LaTeX or CSV.
    """
    stored = read_results(Path(results), study, selection)
    text = render_tables(stored, get_study(study), options)
    save_requested_figures(stored, Path(results), options)
    return text


@publish_options
def compare(
    results: Path | str = DEFAULT_RESULTS_DIRECTORY,
    metric: str | None = None,
    against: str | None = None,
    *,
    pooled: bool = False,
    shared_ids: str | None = None,
    study: str | None = "main",
    selection: SelectionOptions,
) -> pd.DataFrame:
    """Test paired differences between configurations that share their folds.

    Parameters
    ----------
    results : str or Path
        The results directory.
    metric : str, optional
        The metric to compare. By default AUC, macro AUC or Pearson's r, depending on the target.
    against : str, optional
        A reference method to compare every other with. By default all pairs are compared.
    pooled : bool
        Pool each difference over the cohorts that share no subjects, by a random-effects model.
    shared_ids : {"same", "different"}, optional
        Whether an ID in two cohorts is one subject. By default it is inferred from their labels
        and covariates.
    study : str
        A study's name, or `main` for the results of `run`.
    {options}

    Returns
    -------
    DataFrame
        One row per pair: the `difference` and its 95% confidence interval in percentage points,
        and `p_holm`, adjusted within each cohort, protocol and label fraction. `test` names the
        test, and `units` counts its families, folds, sites or cohorts. `other_dataset` differs from
        `dataset` for two cohorts with the same subjects and folds, such as two atlases. With
        `pooled`, the last columns are `tau2`, `i2`, `p_heterogeneity` and the count of `cohorts`.
    """
    build_frame = build_pooled_frame if pooled else build_comparison_frame
    stored = read_results(Path(results), study, selection)
    return build_frame(stored, metric, against, validate_shared_ids(shared_ids))


@publish_options
def scores(
    results: Path | str = DEFAULT_RESULTS_DIRECTORY,
    study: str | None = None,
    *,
    selection: SelectionOptions,
) -> pd.DataFrame:
    """Return the scores of every fit.

    Parameters
    ----------
    results : str or Path
        The results directory.
    study : str, optional
        Only this study, or `main` for the results of `run`.
    {options}

    Returns
    -------
    DataFrame
        One row per fit, as `run` returns it. `training_score` is the primary metric on a sample of
        the training subjects, and `learning_flags` lists signs that the fit learned nothing.
    """
    return frames.build_fit_frame(read_results(Path(results), study, selection))


@publish_options
def export(
    results: Path | str = DEFAULT_RESULTS_DIRECTORY,
    study: str | None = None,
    *,
    per_scan: bool = False,
    selection: SelectionOptions,
) -> pd.DataFrame:
    """Return every out-of-sample prediction.

    Parameters
    ----------
    results : str or Path
        The results directory.
    study : str, optional
        Only this study, or `main` for the results of `run`.
    per_scan : bool
        Return one row per scan, in place of the mean over a subject's scans.
    {options}

    Returns
    -------
    DataFrame
        One row per fit and test subject: the `subject`, `label` and `probability`, and the
        `scans` that were averaged. A target that changes has one row per `session`.
    """
    _reject_published(selection)
    return frames.build_prediction_frame(read_results(Path(results), study, selection), per_scan)


@publish_options
def chosen_settings(
    results: Path | str = DEFAULT_RESULTS_DIRECTORY,
    study: str | None = None,
    *,
    selection: SelectionOptions,
) -> pd.DataFrame:
    """Return the hyperparameters that each fold's search selected.

    Parameters
    ----------
    results : str or Path
        The results directory.
    study : str, optional
        Only this study, or `main` for the results of `run`.
    {options}

    Returns
    -------
    DataFrame
        One row per fit and `setting`: its `value`, and `inner_auc`, the selected trial's score
        in percent from the inner cross-validation.
    """
    _reject_published(selection)
    return frames.build_search_frame(read_results(Path(results), study, selection))


def _reject_published(selection: SelectionOptions) -> None:
    if selection.with_published:
        raise BenchError(
            "The reproduced results that ship with the package hold only scores. Omit "
            f"{format_option('with_published')}."
        )
