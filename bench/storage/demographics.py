"""Aggregate demographics of a cohort. No record here describes an individual subject."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class NumericSummary:
    """Summary statistics of a numeric covariate, over the subjects with a known value."""

    people: int  # subject count
    mean: float
    deviation: float  # standard deviation


@dataclass(frozen=True, kw_only=True)
class GroupSummary:
    """Demographics of one class, or of the whole cohort.

    Attributes
    ----------
    people : int
        Number of subjects.
    averages : dict of str to NumericSummary
        Statistics of "age" and "motion". A covariate known for too few subjects is omitted.
    counts : dict of str to dict
        Subject count per category of "sex" and "site". The category "" means unknown.
    """

    name: str
    people: int
    averages: dict[str, NumericSummary] = field(default_factory=dict)
    counts: dict[str, dict[str, int]] = field(default_factory=dict)


@dataclass(frozen=True)
class Demographics:
    """Demographics of a cohort, overall and per class."""

    everybody: GroupSummary
    classes: list[GroupSummary]
