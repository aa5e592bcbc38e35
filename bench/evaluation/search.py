"""Nested hyperparameter search within one training fold, with an ask-and-tell interface.

The search proposes trials and records their results; the caller executes them. With successive
halving (see `halving`), the best trials are proposed again with more epochs.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import product

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from bench.core.hashing import compute_hash
from bench.evaluation.configuration import Configuration
from bench.evaluation.fitting import average_by_subject
from bench.evaluation.halving import count_promoted_trials, get_epoch_fractions
from bench.evaluation.metrics.registry import get_scoring
from bench.evaluation.protocols.base import Split, make_inner_splits
from bench.evaluation.results import FitResult, SearchResult
from bench.evaluation.variants import Search, Value
from bench.methods.base import Method

STARTUP_TRIAL_COUNT = 5  # sampled at random, before TPE fits its model

Settings = dict[str, Value]


class AllTrialsFailedError(Exception):
    """Error raised when no trial of a search completes its full training."""


@dataclass(frozen=True)
class Trial:
    """Candidate settings to be scored on the inner splits."""

    settings: Settings
    epoch_fraction: float
    optuna_trial: optuna.Trial | None = None  # None after the first rung

    @property
    def key(self) -> str:
        """Name under which the result is stored in the study's `user_attrs`."""
        return f"length {self.epoch_fraction:g}: {json.dumps(self.settings, sort_keys=True)}"

    def configure_method(self, method: Method) -> Method:
        """Return a copy of `method` with this trial's settings and epoch fraction."""
        method = method.copy(**self.settings)
        method.effort *= self.epoch_fraction
        return method


@dataclass(frozen=True)
class TrialResult:
    """Score or error of a finished trial. The field names are stored in the search journal."""

    settings: Settings
    seconds: float
    score: float = 0.0
    error: str = ""


class FoldSearch:
    """Hyperparameter search of one training fold. It resumes from the trials in `study`.

    Optuna's trials form the first rung. Later rungs are stored in the study's `user_attrs`, so that
    TPE never compares scores of different epoch counts.
    """

    def __init__(
        self, configuration: Configuration, search: Search, split: Split, study: optuna.Study
    ) -> None:
        cohort, method = configuration.cohort, configuration.method
        self.split, self.study = split, study
        self.scoring, self.observation_ids = get_scoring(cohort.target), cohort.observations
        self.inner_splits = make_inner_splits(cohort, split)
        self.space: dict[str, BaseDistribution] = {
            name: CategoricalDistribution(values) for name, values in search.space.items()
        }
        self.fixed_candidates = _list_fixed_candidates(search, method.settings)
        self.trial_count = search.trials or len(self.fixed_candidates)
        self.epoch_fractions = get_epoch_fractions(search, method)
        self.rungs: list[list[TrialResult]] = []

    def iter_trials(self) -> Iterator[Trial]:
        """Yield the trials that the study lacks. Call `record_trial` before advancing."""
        while len(finished := self._get_finished_trials()) < self.trial_count:
            proposed = self._propose_trial(len(finished))
            duplicate = next((trial for trial in finished if trial.params == proposed.params), None)
            if duplicate is None:
                yield Trial(proposed.params, self.epoch_fractions[0], proposed)
            else:  # reuse the earlier result of the same settings
                self._finish_trial(proposed, replace(_to_trial_result(duplicate), seconds=0))
        self.rungs = [[_to_trial_result(trial) for trial in finished]]
        for rung, epoch_fraction in enumerate(self.epoch_fractions[1:], start=1):
            promoted = [Trial(settings, epoch_fraction) for settings in self._select_promoted(rung)]
            yield from (trial for trial in promoted if trial.key not in self.study.user_attrs)
            self.rungs.append(
                [TrialResult(**self.study.user_attrs[trial.key]) for trial in promoted]
            )

    def record_trial(self, trial: Trial, fits: list[FitResult], seconds: float) -> None:
        """Store the result of `trial`. `fits` has one entry per inner split."""
        if errors := [fit.error for fit in fits if fit.error]:
            result = TrialResult(trial.settings, seconds, error=errors[0])
        else:
            result = TrialResult(trial.settings, seconds, self._compute_mean_score(fits))
        if trial.optuna_trial:
            self._finish_trial(trial.optuna_trial, result)
        else:
            self.study.set_user_attr(trial.key, asdict(result))

    def get_result(self) -> SearchResult:
        """Return the best fully trained trial. The defaults are first, so they win ties."""
        last_rung = self.rungs[-1]
        if all(trial.error for trial in last_rung):
            status = "failed" if len(self.rungs) == 1 else "failed or was pruned"
            raise AllTrialsFailedError(f"every trial {status}; first error: {last_rung[0].error}")
        best = _rank_trials(last_rung)[0]
        all_trials = [trial for rung in self.rungs for trial in rung]
        return SearchResult(
            chosen=best.settings,
            inner_auc=best.score,
            trials=len(self.rungs[0]),
            failed_trials=sum(bool(trial.error) for trial in all_trials),
            seconds=sum(trial.seconds for trial in all_trials),
        )

    def _compute_mean_score(self, fits: list[FitResult]) -> float:
        scores = []
        for split, fit in zip(self.inner_splits, fits, strict=True):
            first_indices, predictions = average_by_subject(
                self.observation_ids[split.test], np.array(fit.probabilities)
            )
            labels = split.labels[split.test[first_indices]]
            scores.append(self.scoring.compute_search_score(labels, predictions))
        return float(np.nan_to_num(scores).mean())  # r is undefined if all labels are equal

    def _select_promoted(self, rung: int) -> list[Settings]:
        """Select the best settings of the previous rung. The defaults always join the last rung."""
        defaults = self.fixed_candidates[0]
        candidates: list[Settings] = []
        for trial in _rank_trials(self.rungs[rung - 1]):
            if trial.settings not in [defaults, *candidates]:
                candidates.append(trial.settings)
        best = candidates[: count_promoted_trials(self.trial_count, rung)]
        return [defaults, *best] if rung == len(self.epoch_fractions) - 1 else best

    def _get_finished_trials(self) -> list[FrozenTrial]:
        """Return the trials with a score or an error. An interrupted trial has neither."""
        finished = [
            trial
            for trial in self.study.get_trials(deepcopy=False)
            if trial.state == TrialState.COMPLETE or "error" in trial.user_attrs
        ]
        return finished[: self.trial_count]

    def _propose_trial(self, trial_index: int) -> optuna.Trial:
        """Ask for a trial, seeded by `trial_index` so that interruptions do not affect it."""
        is_fixed = trial_index < len(self.fixed_candidates)
        if is_fixed and not self.study.get_trials(states=[TrialState.WAITING]):
            self.study.enqueue_trial(self.fixed_candidates[trial_index])
        seed = int(compute_hash(self.split.seed, self.split.fold, trial_index), 16) % 2**32
        self.study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=STARTUP_TRIAL_COUNT, seed=seed
        )
        return self.study.ask(self.space)

    def _finish_trial(self, optuna_trial: optuna.Trial, result: TrialResult) -> None:
        optuna_trial.set_user_attr("seconds", result.seconds)
        if result.error:
            optuna_trial.set_user_attr("error", result.error)
            self.study.tell(optuna_trial, state=TrialState.FAIL)
        else:
            self.study.tell(optuna_trial, result.score)


def sum_trial_seconds(study: optuna.Study) -> float:
    """Sum the durations of the finished trials of `study`, over all rungs."""
    first_rung = [trial.user_attrs for trial in study.get_trials(deepcopy=False)]
    all_rungs = [*first_rung, *study.user_attrs.values()]
    return float(sum(attributes.get("seconds", 0) for attributes in all_rungs))


def _to_trial_result(trial: FrozenTrial) -> TrialResult:
    seconds, error = trial.user_attrs["seconds"], trial.user_attrs.get("error", "")
    return TrialResult(trial.params, seconds, trial.value or 0.0, error)


def _rank_trials(trials: list[TrialResult]) -> list[TrialResult]:
    """Sort the successful `trials` by descending score. The earlier trial wins a tie."""
    return sorted((trial for trial in trials if not trial.error), key=lambda trial: -trial.score)


def _list_fixed_candidates(search: Search, defaults: Settings) -> list[Settings]:
    """List the settings that bypass the sampler: `defaults`, followed by the rest of a grid."""
    axes = [
        sorted(values, key=lambda value: value != defaults[name])
        for name, values in search.space.items()
    ]
    grid = (dict(zip(search.space, point, strict=True)) for point in product(*axes))
    return list(grid) if search.trials is None else [next(grid)]
