"""Declarative description of a study, read by the planner and by the reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

SCORES_CAPTION = (
    "{unit}, mean {spread}. Of the rows that are significantly above chance, the best is in bold "
    "and the second is underlined."
)


@dataclass(frozen=True)
class Variation:
    """Setting overrides that add one configuration per method to a study."""

    settings: Mapping[str, bool | int | float | str] = field(default_factory=dict)
    title: str = ""  # replaces the method's title in tables
    methods: tuple[str, ...] = ()  # restricts the variation to these methods, if not empty


@dataclass(frozen=True)
class Study:
    """Configurations and presentation of a study.

    Attributes
    ----------
    methods : str
        The default methods, comma-separated.
    allows_other_methods : bool
        Whether the user may override `methods`.
    variations : tuple of Variation
        A method gets one configuration per variation whose settings it declares.
    label_fractions : tuple of float
        If not empty, each configuration is run with each fraction instead of the `labels` option.
    is_transfer : bool
        Whether each cohort is also the source cohort of every other.
    varied_settings : tuple of str
        The settings that the table layout displays, and that row names therefore omit.
    table_layout : str
        `scores` has one row per configuration, and `by-cohort` one such table per cohort.
        `by-labels` has one column per label fraction. `grid` has the two `varied_settings` as rows
        and columns. `twins` pairs each configuration with its untrained control (`epochs=0`).
    figure_type : str
        `intervals` plots the confidence intervals, `curves` the score against the label fraction,
        and `heat-map` the grid.
    caption : str
        The first sentence of the table caption. `{metrics}` and `{unit}` are replaced by the names
        and the unit of the metrics.
    """

    name: str
    methods: str = ""
    allows_other_methods: bool = True
    variations: tuple[Variation, ...] = (Variation(),)
    label_fractions: tuple[float, ...] = ()
    is_transfer: bool = False
    varied_settings: tuple[str, ...] = ()
    table_layout: Literal["scores", "by-cohort", "by-labels", "grid", "twins"] = "scores"
    figure_type: Literal["intervals", "curves", "heat-map"] = "intervals"
    caption: str = SCORES_CAPTION


MAIN_STUDY = Study("main")  # the implicit study of `bench run`
