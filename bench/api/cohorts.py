"""Listing, fetching, loading and checking cohorts and atlases."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Annotated, TypeAlias

import pandas as pd
from numpy.typing import ArrayLike

from bench.api.public import publish_options
from bench.core.options import check_range
from bench.core.signatures import Only
from bench.datasets import loading
from bench.datasets.atlases import geometry
from bench.datasets.atlases.fetching import list_named_atlases
from bench.datasets.checks import Check, check_cohort
from bench.datasets.cohort import Atlas, Cohort
from bench.datasets.options import ARRAYS, CohortOptions, is_applicable

Dataset: TypeAlias = str | Path | pd.DataFrame | Cohort
# `make_cohort` has its own `name` and `tr`, and its caller can index rows and ROIs.
ARRAY_OPTIONS = Only(
    *(
        item.name
        for item in fields(CohortOptions)
        if is_applicable(item.name, ARRAYS)
        and item.name not in ("name", "tr", "where", "only_rois")
    )
)


def list_cohorts() -> pd.DataFrame:
    """List the built-in cohorts.

    Returns
    -------
    DataFrame
        The columns `dataset`, `ready` (true if it needs no download) and `description`.
    """
    return loading.list_cohorts()


@publish_options
def fetch(
    name: str,
    source: str | Path | Sequence[str | Path] = (),
    *,
    options: Annotated[CohortOptions, Only("pipeline", "strategy", "atlas")],
) -> Cohort:
    """Download or import a public cohort, and cache it for later runs.

    Parameters
    ----------
    name : str
        A built-in cohort.
    source : str, Path, or a list of them
        Directories, archives or URLs to import from. By default its public address.
    {options}

    Returns
    -------
    Cohort
    """
    return loading.fetch_cohort(name, source, options)


def list_atlases() -> pd.DataFrame:
    """List the atlases that `atlas` accepts by name.

    Returns
    -------
    DataFrame
        The columns `atlas`, `rois`, `ready` (true if it needs no download), `description` and
        `terms`.
    """
    return list_named_atlases()


def fetch_atlas(name: str, source: str | Path | Sequence[str | Path] = ()) -> Atlas:
    """Download or import a named atlas, verify it, and cache it for later runs.

    Parameters
    ----------
    name : str
        An atlas in `list_atlases`, such as "aal" or "schaefer200".
    source : str, Path, or a list of them
        Label images, directories, archives or URLs to import from. By default its public address.

    Returns
    -------
    Atlas
        With the `names`, `codes` and `centres` (MNI millimetres) of its ROIs.
    """
    locations = [source] if isinstance(source, str | Path) else source
    return geometry.fetch_atlas(name, [str(location) for location in locations])


@publish_options
def load_cohort(dataset: Dataset, *, options: CohortOptions) -> Cohort:
    """Load a built-in cohort, or your own.

    Parameters
    ----------
    dataset : str, Path or DataFrame
        A built-in cohort's name, a manifest's path, or a manifest as a DataFrame.
    {options}

    Returns
    -------
    Cohort
        It is immutable, so pass exclusion options here and not to `run`.
    """
    return loading.load_dataset(dataset, options)


@publish_options
def make_cohort(
    series: Iterable[ArrayLike],
    labels: ArrayLike | None = None,
    *,
    name: str = "arrays",
    roi_names: Sequence[str] | None = None,
    subject: ArrayLike | None = None,
    session: ArrayLike | None = None,
    family: ArrayLike | None = None,
    site: ArrayLike | None = None,
    age: ArrayLike | None = None,
    sex: ArrayLike | None = None,
    motion: ArrayLike | None = None,
    tr: ArrayLike | None = None,
    qc: ArrayLike | None = None,
    options: Annotated[CohortOptions, ARRAY_OPTIONS],
) -> Cohort:
    """Create a cohort from arrays in memory.

    Parameters
    ----------
    series : iterable of arrays or DataFrames, each of shape (time points, ROIs)
        ROI time series, one per scan or run, of any lengths. Alternatively connectivity matrices
        of shape (ROIs, ROIs): Pearson correlations, Fisher z values or covariances.
    labels : array-like of shape (scans,), optional
        1 for a patient and 0 for a control, or other values with `positive`. `predict` needs none.
        For regression or multiclass labels, also pass `target` (their name) or `classes`.
    name : str
        The cohort's name in tables and reports.
    roi_names : sequence of str, optional
        ROI names in column order. By default the column names of DataFrames.
    subject, family : array-like of shape (scans,), optional
        Subject and family IDs. The scans of one subject or family always share a fold.
    session : array-like of shape (scans,), optional
        A subject's runs of one session are concatenated in the order given, unless
        `runs="separate"`.
    site, sex, qc : one value, or array-like of shape (scans,), optional
        As in a manifest.
    age, motion, tr : one number, or array-like of shape (scans,), optional
        In years, millimetres and seconds.
    {options}

    Returns
    -------
    Cohort
    """
    columns = {"subject": subject, "family": family, "site": site, "age": age, "sex": sex}
    columns |= {"motion": motion, "tr": tr, "qc": qc, "session": session}
    return loading.make_cohort_from_arrays(series, labels, name, roi_names, columns, options)


@publish_options
def check(dataset: Dataset, folds: int = 5, *, options: CohortOptions) -> Check:
    """Validate a cohort, and report all its problems at once.

    Parameters
    ----------
    dataset : str, Path, DataFrame or Cohort
        A built-in cohort's name, a manifest, or a loaded cohort.
    folds : int
        The number of cross-validation folds. Each class needs at least this many subjects.
    {options}

    Returns
    -------
    Check
        With `summary` (text), `counts` and `findings` (DataFrames), and `ok`.
    """
    check_range("folds", folds, 2, 1000)
    return check_cohort(dataset, options, folds)
