"""Grouping of results by table and by cohort."""

from collections.abc import Callable, Iterable, Sequence

from bench.core.errors import validate_choice
from bench.storage.store import ConfigurationResults

FAMILY_LABELS = {"supervised": "SL", "self-supervised": "SSL", "reference": "Reference"}


def group_by[Key](
    results: Iterable[ConfigurationResults], key: Callable[[ConfigurationResults], Key]
) -> dict[Key, list[ConfigurationResults]]:
    """Group `results` by the value of `key`, in order of first occurrence."""
    groups: dict[Key, list[ConfigurationResults]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return groups


def group_by_cohort(
    results: Iterable[ConfigurationResults],
) -> dict[str, list[ConfigurationResults]]:
    """Group `results` by cohort name, in alphabetical order."""
    return dict(sorted(group_by(results, lambda result: result.metadata.cohort.name).items()))


def validate_method_name(results: Iterable[ConfigurationResults], name: str | None) -> str | None:
    """Return `name` as one of `results` spells it, or raise `BenchError`. None stays None."""
    return name and validate_choice("method", name, {result.identity.method for result in results})


def group_comparable(
    results: Sequence[ConfigurationResults], ignore_label_fraction: bool = False
) -> list[list[ConfigurationResults]]:
    """Split `results` into one group per table, each sorted in row order.

    Comparable results have the same protocol, label shuffling and metrics and, unless
    `ignore_label_fraction` is true, the same label fraction.
    """

    def get_conditions(result: ConfigurationResults) -> tuple[bool, str, float, tuple[str, ...]]:
        metadata = result.metadata
        fraction = 0 if ignore_label_fraction else metadata.label_share
        return metadata.variant.shuffled, metadata.protocol, fraction, tuple(result.scoring.metrics)

    groups = group_by(sorted(results, key=_get_sort_key), get_conditions)
    return [groups[key] for key in sorted(groups)]


def _get_sort_key(result: ConfigurationResults) -> tuple[int, int, str, int, str]:
    method, study_order = result.metadata.method, result.metadata.place.order
    family_index = list(FAMILY_LABELS).index(method.family)
    return family_index, method.position, method.name, study_order, result.identity.variant
