"""The reasons for which a scan is excluded from a cohort."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Reason(StrEnum):
    """Exclusion reason code. The value is its description in summaries and flow diagrams."""

    UNREADABLE = "cannot be read"
    UNAVAILABLE = "no usable scan in the source"
    NO_FILE = "no matching file"
    NO_ROW = "no row in the participants table"
    NOT_SELECTED = "not selected by the row filter"
    OTHER_CLASS = "class not among those compared"
    SITE_EXCLUDED = "site excluded"
    SITE_WITHOUT_PATIENTS = "site has no patients"
    HEAD_MOTION = "head motion above the threshold"
    FAILED_QC = "failed quality control"
    TOO_SHORT = "too short"
    DUPLICATE_RUN = "duplicate of another run"
    SURPLUS_RUN = "surplus run, as run counts differ between the classes"
    UNKNOWN_ORIENTATION = "unknown orientation"
    INVALID_MATRIX = "invalid connectivity matrix"


@dataclass(frozen=True)
class Exclusion:
    """The exclusion of one scan: a reason code, and a scan-specific detail."""

    reason: Reason
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else str(self.reason)


def count_reasons(exclusions: Iterable[Exclusion]) -> dict[str, int]:
    """Return the number of scans for each reason's description, the most frequent first."""
    return dict(Counter(str(exclusion.reason) for exclusion in exclusions).most_common())
