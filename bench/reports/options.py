"""Options of `bench table`. This module has no heavy imports, so `--help` starts quickly."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.core.errors import BenchError, validate_choice
from bench.core.options import declare_option, format_option

HELP_PANEL = "Table output"
FORMATS = ("markdown", "latex", "csv")
SHARED_IDS_HELP = (
    "Whether an ID in two cohorts is one subject: same or different. Default: inferred from their "
    "labels and covariates."
)


def validate_shared_ids(value: str | None) -> str | None:
    """Return the option `shared_ids` as "same", "different" or None, or raise `BenchError`."""
    description = f"value of {format_option('shared_ids')}"
    return value and validate_choice(description, value, ("same", "different"))


@dataclass
class TableOptions:
    """The content and output format of a table."""

    format: str | None = declare_option(
        None,
        "Output format: markdown, latex or csv. Default: markdown, or aligned text on a terminal.",
        HELP_PANEL,
    )
    metrics: str | Sequence[str] | None = declare_option(
        None, "Comma-separated metrics, or all. Default: the table's main metrics.", HELP_PANEL
    )
    vs_paper: bool = declare_option(
        False, "Add the scores reported in the FENet paper.", HELP_PANEL
    )
    by_site: bool = declare_option(False, "Show the scores per acquisition site.", HELP_PANEL)
    added_value: bool = declare_option(
        False,
        "Show each method's incremental AUC over the covariates. Requires results of the method "
        "confounds.",
        HELP_PANEL,
    )
    against: str | None = declare_option(
        None,
        "A reference method. Save a forest plot of the differences from it in figures/ of the "
        "results directory, and add the pooled differences to the mean ranks.",
        HELP_PANEL,
    )
    shared_ids: str | None = declare_option(None, SHARED_IDS_HELP, HELP_PANEL)

    def __post_init__(self) -> None:
        self.shared_ids = validate_shared_ids(self.shared_ids)
        if self.format:
            self.format = validate_choice("format", self.format, FORMATS)
        if self.added_value and (self.by_site or self.metrics or self.format == "csv"):
            raise BenchError(
                f"{format_option('added_value', True)} cannot be combined with "
                f"{format_option('by_site', True)}, {format_option('metrics')} or "
                f"{format_option('format', 'csv')}."
            )
