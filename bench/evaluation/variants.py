"""Structured description of how a configuration differs from its method's defaults."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

Value = bool | int | float | str


@dataclass(frozen=True)
class Search:
    """Specification of a nested hyperparameter search."""

    kind: str
    space: dict[str, list[Value]]
    trials: int | None  # None for a grid search


@dataclass(frozen=True)
class Variant:
    """Non-default options and settings of a configuration. The field names are stored."""

    quick: bool = False
    shuffled: bool = False
    folds: int | None = None  # None for the default fold count
    search: Search | None = None
    vary: tuple[str, ...] = ()  # searched settings, if the user selected them
    settings: dict[str, Value] = field(default_factory=dict)  # overridden settings only
    pretrained_on: str = ""  # source cohort of the transfer study
    trained_on: str = ""
    borrow: tuple[str, ...] = ()  # cohort names
    source_only: bool = False  # whether training uses only the borrowed labels
    pretrain_on: tuple[str, ...] = ()
    start_from: str = ""  # directory of a stored encoder
    adjust: tuple[str, ...] = ()  # column names
    harmonise: str = ""
    remarks: tuple[str, ...] = ()  # added on loading, to disambiguate stored configurations

    def __str__(self) -> str:
        return " ".join(self.format_tags())

    def format_tags(self, exclude: Collection[str] = ()) -> list[str]:
        """Return tags such as `quick` and `gamma=0.1`, omitting the names in `exclude`.

        The tags are part of the storage key, so their spelling must not change.
        """
        search = ""
        if self.search:
            trial_count = self.search.trials
            search = f"{self.search.kind}:{trial_count}" if trial_count else self.search.kind
        flags = {"quick": self.quick, "shuffled": self.shuffled}
        run_options = {"folds": self.folds, "search": search, "vary": "+".join(self.vary)}
        data_options = {
            "adjust": "+".join(self.adjust),
            "harmonise": self.harmonise,
            "pretrained-on": self.pretrained_on,
            "trained-on": self.trained_on,
            "source-only" if self.source_only else "borrow": "+".join(self.borrow),
            "pretrain-on": "+".join(self.pretrain_on),
            "start-from": self.start_from,
        }
        assignments = [
            *((name, value) for name, value in run_options.items() if value),
            *((name, _format_value(value)) for name, value in self.settings.items()),
            *((name, value) for name, value in data_options.items() if value),
        ]
        return [
            *(name for name, is_set in flags.items() if is_set),
            *(f"{name}={value}" for name, value in assignments if name not in exclude),
            *self.remarks,
        ]

    @property
    def confounds(self) -> list[str]:
        """Names of the columns whose effects are removed within each fold."""
        return [*self.adjust, self.harmonise] if self.harmonise else [*self.adjust]

    @property
    def without_sources(self) -> Variant:
        """Copy of this variant without source cohorts or a stored encoder."""
        return replace(self, borrow=(), source_only=False, pretrain_on=(), start_from="")

    def to_source_only(self) -> Variant:
        """Return the variant of the control that trains on the borrowed labels only."""
        return replace(self, source_only=True)


def _format_value(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
