"""Explaining a trained model."""

from pathlib import Path

import pandas as pd

from bench.api.cohorts import Dataset
from bench.api.methods import OneMethod
from bench.api.models import resolve_model
from bench.api.public import publish_options
from bench.core.errors import BenchError
from bench.core.options import format_option
from bench.core.threads import limit_library_threads
from bench.datasets.options import CohortOptions
from bench.models.explanation.loading import load_explanation
from bench.storage.models import Model


@publish_options
def explain(
    model: Model | Path | str,
    out: Path | str,
    *,
    method: OneMethod | None = None,
    dataset: Dataset | None = None,
    options: CohortOptions,
) -> pd.DataFrame:
    """Write the ROIs and connections that a model relies on, and test the pairs of networks.

    Parameters
    ----------
    model : Model, str or Path
        A model, or its directory.
    out : str or Path
        The output directory for tables and figures.
    method : str or Method, optional
        For a stored model of your own method: its `FILE.py:Class`, or the class.
    dataset : str, Path, DataFrame or Cohort, optional
        The training cohort, with the options that `fit` loaded it with. It is needed only for
        networks that `fit` did not know, and for a model of an earlier release.
    {options}

    Returns
    -------
    DataFrame
        Each `roi` with its `importance`, in descending order. The values sum to 1.
    """
    from bench.models.explanation.output import write_explanation  # matplotlib is slow to load

    unused_names = options.provided_options.keys() - {"atlas", "atlas_labels"}
    if unused_names and dataset is None:
        raise BenchError(f"{format_option(min(unused_names))} requires {format_option('dataset')}.")
    model = resolve_model(model, method)
    with limit_library_threads():
        explanation = load_explanation(model, options, dataset)
    return write_explanation(explanation, Path(out))
