"""The HTML report of stored results. It imports torch only to explain a model."""

from __future__ import annotations  # the signature is inspected, and `Model` imports torch

from pathlib import Path
from typing import TYPE_CHECKING

from bench.api.public import publish_options
from bench.core.errors import BenchError
from bench.core.options import format_option
from bench.storage.paths import DEFAULT_RESULTS_DIRECTORY

if TYPE_CHECKING:
    from bench.methods.base import Method
    from bench.reports.html.content import ModelFigures
    from bench.storage.models import Model


@publish_options
def report(
    results: Path | str = DEFAULT_RESULTS_DIRECTORY,
    out: Path | str = "report.html",
    *,
    against: str | None = None,
    shared_ids: str | None = None,
    model: Model | Path | str | None = None,
    method: str | type[Method] | Method | None = None,
) -> Path:
    """Write all stored results as one self-contained HTML page, and its figures as PDF.

    Parameters
    ----------
    results : str or Path
        The results directory.
    out : str or Path
        The HTML file. The PDFs go into a directory beside it:
        `report-figures` for `report.html`.
    against : str, optional
        The method with which the others are compared. By default tangent-lr or, without it, the
        method with the best mean rank.
    shared_ids : {"same", "different"}, optional
        Whether an ID in two cohorts is one subject, as in `compare`.
    model : Model, str or Path, optional
        A model, or its directory, whose brain figures are included.
    method : str or Method, optional
        For a stored `model` of your own method: its `FILE.py:Class`, or the class.
    {options}

    Returns
    -------
    Path
        The HTML file.
    """
    from bench.reports.html import page  # matplotlib is slow to load

    if method is not None and model is None:
        raise BenchError(
            f"{format_option('method')} names the class of a model, so it requires "
            f"{format_option('model')}. To choose the baseline, use {format_option('against')}."
        )
    results_by_study = page.read_all_studies(Path(results))
    options = page.validate_options(results_by_study, against, shared_ids)
    model_figures = None if model is None else _build_model_figures(model, method)
    page.write_report(results_by_study, Path(out), options, model_figures)
    return Path(out)


def _build_model_figures(
    source: Model | Path | str, method: str | type[Method] | Method | None
) -> ModelFigures:
    from bench.api.models import resolve_model
    from bench.models.explanation.output import build_explanation_figures
    from bench.reports.html.content import ModelFigures

    model, omissions = resolve_model(source, method), list[str]()
    figures = build_explanation_figures(model, omissions)
    variant = f" ({model.provenance['variant']})" if model.provenance.get("variant") else ""
    description = (
        f"This {model.name} model{variant} was trained on {model.provenance['subjects']} subjects "
        f"of {model.provenance['dataset']}. It is a separate fit from those that were scored."
    )
    notes = [f"Notes of bench explain: {' '.join(omissions)}"] if omissions else []
    return ModelFigures([description, *notes], figures)
