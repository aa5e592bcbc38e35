"""The files that `bench explain` writes, and the captioned figures that reports share."""

import logging
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from bench.core.files import write_atomic
from bench.datasets.atlases.roi_names import NUMBERED_ROI_PATTERN
from bench.datasets.options import CohortOptions
from bench.datasets.validation.summary import format_count
from bench.evaluation.statistics import ALPHA
from bench.models.explanation import figures
from bench.models.explanation.bands import get_group_names
from bench.models.explanation.loading import Explanation, load_explanation
from bench.models.explanation.networks import NetworkTest
from bench.models.explanation.tables import TABLE_NAMES, build_tables
from bench.reports.markup import render_csv
from bench.reports.plotting.style import save_figure, use_style
from bench.storage.models import Model

logger = logging.getLogger(__name__)

FIGURE_NAMES = ("networks", "circle", "connectome", "spectra")


def write_explanation(explanation: Explanation, output_directory: Path) -> pd.DataFrame:
    """Write the tables, the figures and their captions, and return the ROIs by importance."""
    tables, plots = build_tables(explanation), _plot_brain_figures(explanation)
    if "spectra" in tables:
        plots["spectra"] = _plot_spectra(explanation)
    for name, table in tables.items():
        write_atomic(output_directory / f"{name}.csv", render_csv(table))
    for name, (figure, _) in plots.items():
        save_figure(figure, output_directory, name)
    captions = [f"{name}: {caption}" for name, (_, caption) in plots.items()]
    write_atomic(
        output_directory / "captions.txt", "\n\n".join([*captions, *explanation.omissions]) + "\n"
    )
    # Another model's explanation may have left files that this one does not replace.
    stale = [f"{name}.csv" for name in TABLE_NAMES if name not in tables]
    stale += [
        f"{name}.{suffix}"
        for name in FIGURE_NAMES
        if name not in plots
        for suffix in ("png", "pdf")
    ]
    for name in stale:
        (output_directory / name).unlink(missing_ok=True)
    if explanation.network_test:
        logger.info(_describe_test(explanation.network_test))
    for omission in explanation.omissions:
        logger.info(omission)
    return tables["rois"]


def build_explanation_figures(
    model: Model, omissions: list[str] | None = None
) -> dict[str, tuple[Figure, str]]:
    """Plot the network matrix, the circular plot and the glass brain of a model.

    Parameters
    ----------
    model : Model
    omissions : list of str, optional
        Receives the sentences that say what was left out, and why.

    Returns
    -------
    dict of str to (Figure, str)
        Each figure that can be drawn and its caption, by file stem.

    Raises
    ------
    BenchError
        If the model cannot be explained.
    """
    explanation = load_explanation(model, CohortOptions())
    if omissions is not None:
        omissions += explanation.omissions
    return _plot_brain_figures(explanation)


def _plot_brain_figures(explanation: Explanation) -> dict[str, tuple[Figure, str]]:
    pattern, test, plots = explanation.pattern, explanation.network_test, {}
    has_colors = bool(figures.get_network_colors(explanation.atlas.networks))
    color = "colour shows the network, and " if has_colors else ""
    nodes = f"Node {color}size increases with the ROI's importance."
    untested = "This describes the model, and is not a test."
    with use_style():
        if test:
            caption = f"{_describe_test(test)} Asterisks mark significant pairs."
            if len(explanation.target.class_names) > 2:
                caption += " Each cell shows the absolute difference of its most distinct classes."
            if pattern is not None:
                name = figures.get_pattern_name(explanation)
                caption += f" Right: the model's mean {name}, which is not tested."
            plots["networks"] = figures.plot_network_matrix(explanation, test), caption
        connections = ""
        if pattern is not None and pattern.any():
            count = len(figures.select_top_connections(pattern, len(explanation.atlas.names))[0])
            connections = f" {_describe_connections(explanation, count)}"
            caption = f"The model's most important connections and their ROIs.{connections}"
            if explanation.atlas.centres and NUMBERED_ROI_PATTERN.fullmatch(
                explanation.atlas.names[0]
            ):
                caption += " MNI coordinates are in parentheses."
            plots["circle"] = (
                figures.plot_circle(explanation, pattern),
                f"{caption} {nodes} {untested}",
            )
        if explanation.atlas.centres:
            caption = f"The model's ROIs in a glass brain. {nodes}{connections} {untested}"
            plots["connectome"] = figures.plot_glass_brain(explanation), caption
    return plots


def _plot_spectra(explanation: Explanation) -> tuple[Figure, str]:
    means, errors = (explanation.summaries[f"spectrum_{name}"] for name in ("mean", "error"))
    with use_style():
        figure = figures.plot_spectra(means, errors, get_group_names(explanation.target))
    return figure, "The groups' mean graph spectra, with pointwise 95% confidence intervals."


def _describe_test(test: NetworkTest) -> str:
    p_values = [p for p in test.p_fwe if p is not None]
    given = f", given {', '.join(test.covariates)}" if test.covariates else ""
    return (
        f"Mean connectivity (Fisher z) is associated with the target in "
        f"{sum(p < ALPHA for p in p_values)} of {format_count(len(p_values), 'pair')} of networks"
        f"{given} (family-wise p < {ALPHA}; two-sided max-T test with {test.permutation_count:,} "
        f"permutations of {test.subject_count:,} subjects). The test is of the data, not the model."
    )


def _describe_connections(explanation: Explanation, count: int) -> str:
    if explanation.is_attribution:
        measure = "attribution by integrated gradients (Sundararajan et al., 2017)"
    else:
        measure = "absolute activation pattern (Haufe et al., 2014)"
    class_names, column = explanation.target.class_names, explanation.target.column
    if len(class_names) > 2:
        output = "the output for the class that they are most associated with"
    elif not column:
        output = "the predicted probability of being a patient"
    else:
        output = f"the predicted {f'probability of {class_names[1]}' if class_names else column}"
    return (
        f"Lines are the {format_count(count, 'connection')} with the largest {measure}: red ones "
        f"increase with {output}, and blue ones decrease."
    )
