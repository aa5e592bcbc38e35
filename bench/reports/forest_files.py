"""The forest plots that `bench table --against` saves. Only they load matplotlib."""

import logging
from collections.abc import Sequence
from pathlib import Path

from bench.core.errors import BenchError
from bench.core.options import format_option
from bench.reports.captions import format_percentage
from bench.reports.groups import group_comparable, validate_method_name
from bench.reports.plotting.forest import plot_difference_forest
from bench.reports.plotting.style import save_figure, use_style
from bench.reports.pooling import build_forest_data
from bench.storage.paths import make_safe_filename
from bench.storage.store import ConfigurationResults

logger = logging.getLogger(__name__)


def save_forest_plots(
    results: Sequence[ConfigurationResults],
    directory: Path,
    against: str,
    shared_ids: str | None = None,
) -> list[Path]:
    """Save one forest plot against the method `against` per group of comparable `results`.

    Returns
    -------
    list of Path
        The PNG and PDF files in `directory`.
    """
    against, paths = validate_method_name(results, against) or against, []
    for group in group_comparable(results):
        if data := build_forest_data(group, against, shared_ids):
            metadata = group[0].metadata
            parts = [against, metadata.protocol, format_percentage(metadata.label_share)]
            parts += [] if metadata.cohort.is_binary else [metadata.cohort.target.column]
            parts += ["shuffled"] if metadata.variant.shuffled else []
            stem = make_safe_filename("forest", *parts)
            with use_style():
                paths += save_figure(plot_difference_forest(*data), directory, stem)
    if not paths:
        raise BenchError(
            f"{format_option('against', against)} has no effect: no other row has its cohort and "
            "folds."
        )
    for path in paths:
        logger.info(f"Saved {path}")
    return paths
