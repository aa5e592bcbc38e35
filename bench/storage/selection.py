"""Options that filter stored results. No heavy imports, so that `--help` stays fast."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bench.core.options import declare_option, ensure_list
from bench.core.warnings import emit_warning

if TYPE_CHECKING:
    from bench.storage.records import ConfigurationMetadata

PANEL = "Result selection"
Names = str | Sequence[str]


@dataclass
class SelectionOptions:
    """Filters on the configurations in a results directory."""

    dataset: Names | Path | None = declare_option(
        None, "Select these cohorts, by name or path.", PANEL
    )
    protocol: Names | None = declare_option(None, "Select these evaluation protocols.", PANEL)
    labels: float | None = declare_option(None, "Select this label fraction.", PANEL)
    methods: Names | None = declare_option(None, "Select these methods, by name.", PANEL)
    variant: Names | None = declare_option(
        None, "Select these variants, such as quick; none selects the default settings.", PANEL
    )
    superseded: bool = declare_option(
        False, "Include results from earlier versions of a cohort or method.", PANEL
    )
    with_published: bool = declare_option(
        False,
        "Add this package's reproduction results for the same cohort, label fraction and folds.",
        PANEL,
    )

    def matches(self, metadata: ConfigurationMetadata) -> bool:
        """Return whether the configuration with `metadata` passes every filter."""
        return self.labels in (None, metadata.label_share) and all(
            any(_matches_name(metadata, field_name, name) for name in names)
            for field_name, names in self._get_name_filters().items()
        )

    def warn_unmatched_names(self, all_metadata: Sequence[ConfigurationMetadata]) -> None:
        """Warn about names that match nothing, since a typo would silently shorten the table."""
        for field_name, names in self._get_name_filters().items():
            for name in names:
                if not any(_matches_name(metadata, field_name, name) for metadata in all_metadata):
                    emit_warning(f"No stored result has the {field_name} {name}.")

    def _get_name_filters(self) -> dict[str, list[str]]:
        filters = {
            "dataset": self.dataset,
            "protocol": self.protocol,
            "method": self.methods,
            "variant": self.variant,
        }
        return {
            field_name: list(map(str, ensure_list(names)))
            for field_name, names in filters.items()
            if names
        }


def _matches_name(metadata: ConfigurationMetadata, field_name: str, name: str) -> bool:
    if field_name == "dataset" and str(Path(name).resolve()) == metadata.cohort.origin:
        return True
    stored_names = {
        "dataset": metadata.cohort.name,
        "protocol": metadata.protocol,
        "method": metadata.method.name,
        "variant": str(metadata.variant) or "none",
    }
    return name.casefold() == stored_names[field_name].casefold()
