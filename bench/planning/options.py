"""The options of `run` and `study`. Imports are minimal, so that `--help` starts quickly."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.core.errors import BenchError, validate_choice
from bench.core.options import check_range, declare_option, format_option
from bench.core.signatures import Only
from bench.evaluation.protocols.registry import PROTOCOLS
from bench.storage.paths import DEFAULT_RESULTS_DIRECTORY

if TYPE_CHECKING:
    from pandas import DataFrame

    from bench.datasets.cohort import Cohort
    from bench.methods.callbacks import EpochEvent
    from bench.storage.models import Model

EVALUATION, SETTINGS, EXECUTION = "Evaluation", "Hyperparameters", "Execution"
SOURCES, CONFOUNDS = "Transfer learning and external validation", "Confounds"
SEARCHES = ("none", "grid", "tpe", "halving")

Settings = Sequence[str] | Mapping[str, Any]


@dataclass
class RunOptions:
    """Options for the evaluation protocol, hyperparameters, confounds and hardware."""

    protocol: str = declare_option(
        "cv", f"The evaluation protocol: {', '.join(PROTOCOLS)}.", EVALUATION
    )
    labels: float | None = declare_option(
        None,
        "The fraction of each training fold that is labelled. By default 1 for your own cohort, "
        "and the paper's 0.2 for a built-in one.",
        EVALUATION,
    )
    folds: int | None = declare_option(
        None, "The number of cross-validation folds; 5 by default.", EVALUATION
    )
    seeds: int | None = declare_option(
        None,
        "The number of repetitions, with seeds 0 to N - 1; 5 by default, 1 if quick.",
        EVALUATION,
    )
    quick: bool = declare_option(
        False, "Train for a tenth of the epochs, as a trial run.", EVALUATION
    )
    shuffle_labels: bool = declare_option(
        False, "Permute the labels as a negative control: scores should be at chance.", EVALUATION
    )
    permutations: int | None = declare_option(
        None, "The number of label permutations for a permutation test against chance.", EVALUATION
    )
    settings: Settings = declare_option(
        (),
        "METHOD.NAME=VALUE, or NAME=VALUE for every method that has the setting. Repeatable.",
        SETTINGS,
    )
    search: str = declare_option(
        "none",
        f"Nested hyperparameter search in each training fold: {', '.join(SEARCHES)}.",
        SETTINGS,
    )
    trials: int | None = declare_option(
        None, "The number of trials of tpe or halving; 20 by default.", SETTINGS
    )
    vary: str | Sequence[str] | None = declare_option(
        None, "The settings to search, or all. Each method has a default set.", SETTINGS
    )
    adjust: str | Sequence[str] | None = declare_option(
        None, "Confounds to regress out within each fold, such as age,sex,motion,site.", CONFOUNDS
    )
    harmonise: str | None = declare_option(
        None, "A batch column, such as site, to harmonise with ComBat within each fold.", CONFOUNDS
    )
    device: str = declare_option(
        "auto", "auto, cpu, cuda or cuda:N.", EXECUTION, machine_specific=True
    )
    jobs: int | None = declare_option(
        None,
        "The number of parallel fits. By default as many as cores and memory allow.",
        EXECUTION,
        machine_specific=True,
    )
    scheduler: str | None = declare_option(
        None, "The address of a Dask scheduler to run on.", EXECUTION, machine_specific=True
    )
    results: Path | str = declare_option(
        DEFAULT_RESULTS_DIRECTORY, "The results directory.", EXECUTION, machine_specific=True
    )
    on_epoch: "str | Callable[[EpochEvent], object] | None" = declare_option(
        None,
        "A function to call with the losses after each training epoch, as FILE.py:function.",
        EXECUTION,
        machine_specific=True,
        may_be_path=True,
    )
    dry_run: bool = declare_option(
        False,
        "Only count the missing fits, and estimate their duration.",
        EXECUTION,
        machine_specific=True,
    )

    def __post_init__(self) -> None:
        self.protocol = validate_choice("protocol", self.protocol, PROTOCOLS)
        self.search = validate_choice("search", self.search, SEARCHES)
        check_range("labels", self.labels, 0.001, 1)
        check_range("folds", self.folds, 2, 1000)
        check_range("seeds", self.seeds, 1, 1000)
        check_range("trials", self.trials, 1, 10_000)
        check_range("permutations", self.permutations, 1, 100_000)
        check_range("jobs", self.jobs, 1, 4096)
        if self.trials and self.search not in ("tpe", "halving"):
            raise BenchError(
                f"{format_option('trials')} requires {format_option('search', 'tpe')} or "
                f"{format_option('search', 'halving')}."
            )
        if self.vary and self.search == "none":
            raise BenchError(f"{format_option('vary')} requires {format_option('search')}.")
        if self.jobs and self.scheduler:
            raise BenchError(
                f"With {format_option('scheduler')}, the Dask workers set the parallelism. "
                f"Omit {format_option('jobs')}."
            )

    @property
    def seed_count(self) -> int:
        """The number of repetitions."""
        return self.seeds or (1 if self.quick else 5)

    @property
    def results_directory(self) -> Path:
        """`results` as a path."""
        return Path(self.results)


@dataclass
class SourceOptions:
    """Options that name additional cohorts to train or to test on."""

    borrow: "str | Path | DataFrame | Cohort | Model | Sequence[Any] | None" = declare_option(
        None,
        "Labelled cohorts or stored models of the same diagnosis to learn from, on any atlas.",
        SOURCES,
        may_be_path=True,
    )
    pretrain_on: "str | Path | DataFrame | Cohort | Sequence[Any] | None" = declare_option(
        None,
        "Additional cohorts to pre-train on. Their labels are not read.",
        SOURCES,
        may_be_path=True,
    )
    start_from: str | Path | None = declare_option(
        None,
        "A stored encoder or model to use in place of pre-training.",
        SOURCES,
        may_be_path=True,
    )
    test_on: "str | Path | DataFrame | Cohort | Sequence[Any] | None" = declare_option(
        None,
        "External validation: train on the dataset, and test on these cohorts.",
        SOURCES,
        may_be_path=True,
    )
    shared_ids: str | None = declare_option(
        None, "Whether an ID in two cohorts denotes the same subject: same or different.", SOURCES
    )
    same_diagnosis: bool = declare_option(
        False, "For the transfer study: the manifests share one diagnosis.", SOURCES
    )

    def __post_init__(self) -> None:
        if self.shared_ids:
            self.shared_ids = validate_choice(
                f"value of {format_option('shared_ids')}", self.shared_ids, ("same", "different")
            )
        if self.start_from and self.pretrain_on is not None:
            raise BenchError(
                f"{format_option('start_from')} replaces pre-training. "
                f"Omit {format_option('pretrain_on')}."
            )


FIT_OPTIONS = Only("settings", "quick", "adjust", "harmonise", "device", "on_epoch")
FIT_SOURCE_OPTIONS = Only("borrow", "pretrain_on", "start_from", "shared_ids")
RUN_SOURCE_OPTIONS = Only(*FIT_SOURCE_OPTIONS.names, "test_on")
