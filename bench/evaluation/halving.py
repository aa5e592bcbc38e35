"""Successive halving (Jamieson and Talwalkar, AISTATS 2016) with epochs as the resource.

All trials train for a small fraction of the epochs, and the best are promoted to the next rung.
A promoted trial restarts from scratch, because schedules are fractions of the epoch count.
Promotion waits until the whole rung is scored, so the cost of a search is deterministic.
"""

from collections.abc import Sequence

from bench.evaluation.variants import Search
from bench.methods.base import Method

REDUCTION_FACTOR = 5  # each rung divides the trial count and multiplies the epoch count by this
EPOCH_FRACTIONS = (1 / REDUCTION_FACTOR**2, 1 / REDUCTION_FACTOR, 1.0)


def get_epoch_fractions(search: Search, method: Method) -> tuple[float, ...]:
    """Return the epoch fraction of each rung. A method without epochs has a single rung."""
    return EPOCH_FRACTIONS if search.kind == "halving" and method.has_epochs else (1.0,)


def count_promoted_trials(trial_count: int, rung: int) -> int:
    """Count the trials that reach `rung` by rank. The defaults join the last rung in addition."""
    return max(1, trial_count // int(REDUCTION_FACTOR**rung))


def compute_max_search_cost(trial_count: int, epoch_fractions: Sequence[float]) -> float:
    """Compute the cost of a search in full training runs, assuming no duplicate proposals."""
    cost = sum(
        count_promoted_trials(trial_count, rung) * epoch_fraction
        for rung, epoch_fraction in enumerate(epoch_fractions)
    )
    return cost + 1 if len(epoch_fractions) > 1 else cost
