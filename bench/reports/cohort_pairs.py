"""Pairs of configurations on two cohorts of the same subjects and folds, such as two atlases."""

from collections.abc import Sequence
from itertools import combinations, product
from typing import NamedTuple

from bench.reports.cohort_overlap import have_same_subjects_and_folds, list_stored_cohorts
from bench.storage.store import ConfigurationResults

type ResultPair = tuple[ConfigurationResults, ConfigurationResults]


class CrossCohortPairs(NamedTuple):
    """Two families of tests: one configuration on two cohorts, and two configurations."""

    same_method: list[ResultPair]
    different_methods: list[ResultPair]


def find_cross_cohort_pairs(
    results: Sequence[ConfigurationResults], shared_ids: str | None = None
) -> CrossCohortPairs:
    """Pair the comparable `results` across all cohorts that have the same subjects and folds."""
    pairs = CrossCohortPairs([], [])
    for first, second in combinations(list_stored_cohorts(results), 2):
        if have_same_subjects_and_folds(first, second, shared_ids):
            for pair in product(first.results_by_row.values(), second.results_by_row.values()):
                is_same_row = pair[0].row_key == pair[1].row_key
                (pairs.same_method if is_same_row else pairs.different_methods).append(pair)
    return pairs
