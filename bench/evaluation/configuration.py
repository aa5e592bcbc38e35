"""Run configuration: one method with fixed settings, under one protocol, on one cohort."""

from collections.abc import Iterator
from dataclasses import dataclass

from bench.core.lazy import Lazy
from bench.datasets.cohort import Cohort
from bench.datasets.identity.overlap import TrainingSketch
from bench.datasets.targets import Threshold
from bench.evaluation.fitting import compute_decision_threshold
from bench.evaluation.protocols.base import Protocol, Split
from bench.evaluation.variants import Variant
from bench.methods.base import Method
from bench.methods.registry import MethodSpec


@dataclass(frozen=True, eq=False)
class Configuration:
    """Specification of the fits behind one row of a results table.

    Attributes
    ----------
    method : Method
        Untrained instance with the settings of this configuration.
    skip_reason : str
        Why the configuration cannot run. Empty if it can.
    tested_subset : Cohort or None
        The evaluated cohort, if `cohort` also contains scans of source cohorts.
    notes : tuple of str
        Table notes about the source cohorts.
    """

    cohort: Cohort
    protocol: Protocol
    method_spec: MethodSpec
    method: Method
    seed_count: int
    variant: Variant
    skip_reason: str = ""
    tested_subset: Cohort | None = None
    notes: tuple[str, ...] = ()
    permutation_count: int = 0
    # Of the training subjects that `cohort` does not contain in their original form.
    source_sketches: Lazy[tuple[TrainingSketch, ...]] | None = None

    def __str__(self) -> str:
        tags = self.variant.format_tags()
        return " ".join([self.method_spec.name, *tags, "on", self.tested_cohort.name])

    @property
    def tested_cohort(self) -> Cohort:
        """Cohort under whose name the scores are reported."""
        return self.tested_subset or self.cohort

    @property
    def uses_whole_scans(self) -> bool:
        """Whether the method reads time points beyond the cohort's common length."""
        return self.method.reads in ("series", "connectivity") and self.cohort.has_longer_scans

    @property
    def _is_supervised(self) -> bool:
        return self.method_spec.family == "supervised"

    def get_splits(self, seed: int) -> list[Split]:
        """Return one split per test fold of `seed`."""
        return self.protocol.get_splits(self.cohort, seed, self._is_supervised)

    def permute_split(self, split: Split, permutation_index: int) -> Split:
        """Return the fold of `split` with the label permutation `permutation_index`."""
        return self.protocol.permute_split(
            self.cohort, split, self._is_supervised, permutation_index
        )

    def iter_splits(self) -> Iterator[Split]:
        """Yield the splits of all seeds, or none if the configuration is skipped."""
        if not self.skip_reason:
            for seed in range(self.seed_count):
                yield from self.get_splits(seed)

    def compute_threshold(self, split: Split) -> Threshold:
        """Compute the decision threshold from the labelled training scans of `split`."""
        return compute_decision_threshold(
            self.method, split.labels[split.labelled], self.cohort.people[split.labelled]
        )
