"""Tests of the nested hyperparameter search."""

from collections import Counter
from dataclasses import replace
from operator import itemgetter
from pathlib import Path

import numpy as np
import optuna
import pytest
from filelock import FileLock, Timeout
from helpers import METHODS, SERIAL, make_method, make_small_cohort
from optuna.storages.journal import JournalFileBackend

import bench
from bench.evaluation.halving import EPOCH_FRACTIONS, compute_max_search_cost
from bench.evaluation.protocols.cross_validation import CrossValidation
from bench.storage import documents
from bench.storage.records import StoredFit

COHORT = make_small_cohort(subject_count=60, roi_count=8, timepoint_count=32, effect=0.3)
OPTIONS = {"quick": True, "folds": 2, "labels": 1, **SERIAL}
FENET_OPTIONS = {"settings": ["epochs=20"], **OPTIONS}
HALVING_OPTIONS = {**OPTIONS, "search": "halving", "quick": False, "seeds": 1}


class RandomScorer(bench.Method):
    """Method whose predictions are pseudo-random, seeded by `candidate` and `effort`."""

    candidate = bench.setting(0)
    failure_mode = bench.setting("none", choices=["none", "non-default", "all"])
    space = {"candidate": list(range(40))}

    def fit(self, train, validation=None):
        fails = {"none": False, "non-default": self.candidate > 0, "all": True}[self.failure_mode]
        if fails and self.effort == 1:
            raise RuntimeError("diverged late")

    def predict_proba(self, scans):
        return np.random.default_rng([self.candidate, round(100 * self.effort)]).random(len(scans))


class FailingDefault(bench.Method):
    level = bench.setting(1)
    space = {"level": [1, 2]}

    def fit(self, train, validation=None):
        if self.level == 1:
            raise RuntimeError("invalid level")

    def predict_proba(self, scans):
        return np.full(len(scans), 0.5)


def load_journal(path):
    """Load a study the way that optuna-dashboard does."""
    storage = optuna.storages.JournalStorage(JournalFileBackend(str(path)))
    return optuna.load_study(study_name=None, storage=storage)


def load_first_study(directory):
    (path,) = Path(directory).glob("searches/*/seed0-fold0.journal")
    return load_journal(path)


def load_trial_scores(directory, epoch_fraction=None):
    """Return (settings, score) pairs of the first rung, or of the rung with `epoch_fraction`."""
    study = load_first_study(directory)
    if epoch_fraction is None:
        return [(trial.params, trial.value) for trial in study.trials]
    return [
        (result["settings"], result["score"])
        for key, result in study.user_attrs.items()
        if key.startswith(f"length {epoch_fraction}:")
    ]


def get_best_settings(trial_scores):
    return max(trial_scores, key=itemgetter(1))[0]


@pytest.mark.parametrize("name", METHODS)
def test_search_space_contains_defaults_and_valid_values(name):
    method = make_method(name)
    assert method.space.keys() <= method.parameters.keys()
    for setting, values in method.space.items():
        assert method.parameters[setting].default in values
        assert [method.copy(**{setting: value}).settings[setting] for value in values] == values


@pytest.mark.parametrize(
    ("protocol", "search"),
    [
        pytest.param("cv", {"search": "halving", "trials": 3}, id="cv-halving"),
        pytest.param("cv", {"search": "grid", "vary": "readout"}, id="cv-grid"),
        # The last trial is the first that TPE proposes from its model.
        pytest.param("paper", {"search": "tpe", "trials": 6}, id="paper-tpe"),
        pytest.param("paper", {"search": "halving", "trials": 3}, id="paper-halving"),
    ],
)
def test_search_is_independent_of_test_subjects(protocol, search):
    # The validation set of `paper` needs enough subjects to discriminate between trials.
    original = COHORT if protocol == "cv" else make_small_cohort(160, 8, 32, effect=0.3)
    test = CrossValidation(fold_count=2).get_splits(original, 0)[0].test
    signals = original.scans.signals.copy()
    signals[test] = np.random.default_rng(0).normal(size=signals[test].shape)
    modified = replace(original, scans=original.scans.with_signals(signals))
    for directory, cohort in (("original", original), ("modified", modified)):
        bench.run("fenet", cohort, protocol=protocol, results=directory, **search, **FENET_OPTIONS)
    for epoch_fraction in (None, 0.2, 1):
        expected = load_trial_scores("original", epoch_fraction)
        assert load_trial_scores("modified", epoch_fraction) == expected
    assert len({score for _, score in load_trial_scores("original")}) > 1
    first, second = bench.chosen_settings("original"), bench.chosen_settings("modified")
    assert first.query("fold == 0").equals(second.query("fold == 0"))
    assert not first.query("fold == 1").equals(second.query("fold == 1"))
    chosen = first.query("fold == 0").set_index("setting")["value"].to_dict()
    last_rung = load_trial_scores("original", 1 if search["search"] == "halving" else None)
    assert chosen == get_best_settings(last_rung)


def test_search_shares_pretraining_between_late_settings(jobs):
    bench.run("fenet", COHORT, search="grid", vary="readout,fgo_layers", **FENET_OPTIONS)
    assert len(jobs) == 2 * (4 + 1)
    assert sum(job.pretrained is None for job in jobs) == 2 * 2


@pytest.mark.parametrize(
    ("method", "options"),
    [
        pytest.param(RandomScorer, {"search": "tpe", "trials": 8, **OPTIONS}, id="tpe"),
        pytest.param("fenet", {"search": "grid", "vary": "rate", **FENET_OPTIONS}, id="grid"),
    ],
)
def test_resumed_search_runs_only_missing_trials(method, options, jobs, tmp_path):
    bench.run(method, COHORT, results="uninterrupted", **options)
    expected_settings = [job.method.settings for job in jobs]
    jobs.clear()
    jobs.interrupt_at = 1
    with pytest.raises(KeyboardInterrupt):
        bench.run(method, COHORT, results="resumed", **options)
    interrupted = load_first_study("resumed").trials[-1]
    assert interrupted.state.name == "RUNNING"
    with next(tmp_path.glob("resumed/searches/*/*fold0.journal")).open("ab") as journal:
        journal.write(b'{"op_code": 4, "wor')  # a truncated last line
    bench.run(method, COHORT, results="resumed", **options)
    assert [job.method.settings for job in jobs] == expected_settings
    requeued = load_first_study("resumed").trials[interrupted.number + 1]
    assert (requeued.params, requeued.state.name) == (interrupted.params, "COMPLETE")
    assert bench.export("resumed").equals(bench.export("uninterrupted"))


def test_search_holds_lock_until_fit_is_stored(monkeypatch, tmp_path):
    save_record, locked_folds = documents.save_record, []

    def check_lock_and_save(path, record):
        if isinstance(record, StoredFit):
            (lock_path,) = tmp_path.rglob(f"seed0-fold{record.fold}.lock")
            with pytest.raises(Timeout):
                FileLock(lock_path).acquire(blocking=False)
            locked_folds.append(record.fold)
        save_record(path, record)

    monkeypatch.setattr(documents, "save_record", check_lock_and_save)
    bench.run(RandomScorer, COHORT, search="tpe", trials=1, **OPTIONS)
    assert locked_folds == [0, 1]


def test_tpe_extends_study_to_same_trial_count_per_method(command, tmp_path):
    options = {"search": "tpe", "settings": ["meanmlp.epochs=10"], **OPTIONS}
    bench.run("tangent-lr,meanmlp", COHORT, trials=1, **options)
    assert "search=tpe:1" in command("table").out
    exported = command("export --settings").out
    assert ",width,160," in exported  # an integer setting is not exported as a float
    assert ",dropout,0.49," in exported
    bench.run("tangent-lr,meanmlp", COHORT, trials=2, **options)
    trial_counts = [len(load_journal(path).trials) for path in tmp_path.rglob("*.journal")]
    assert trial_counts == [2] * 4
    exported = command("export --settings").out
    assert "tangent-lr,quick folds=2 search=tpe:2,0,1,shrinkage," in exported


def test_search_continues_after_failed_trial():
    assert (bench.run(FailingDefault, COHORT, search="grid", **OPTIONS)["error"] == "").all()
    assert set(bench.chosen_settings()["value"]) == {2}
    scores = bench.run(FailingDefault, COHORT, search="tpe", trials=1, results="single", **OPTIONS)
    assert scores["error"].str.contains("every trial failed.*invalid level").all()


def test_halving_trains_defaults_in_full(jobs):
    bench.run("fenet", COHORT, search="halving", trials=2, results="halving", **FENET_OPTIONS)
    efforts = sorted({job.method.effort for job in jobs})
    assert efforts == pytest.approx([0.1 * fraction for fraction in EPOCH_FRACTIONS])
    bench.run("fenet", COHORT, search="tpe", trials=1, results="tpe", **FENET_OPTIONS)
    assert load_trial_scores("halving", 1)[0] == load_trial_scores("tpe")[0]


def test_halving_costs_at_most_one_third_of_tpe(jobs):
    costs = {}
    for search in ("tpe", "halving"):
        jobs.clear()
        options = HALVING_OPTIONS | {"search": search}
        bench.run(RandomScorer, COHORT, trials=20, results=search, **options)
        costs[search] = sum(job.method.effort for job in jobs if len(job.fits) > 1)
    assert costs["halving"] <= costs["tpe"] / 3
    assert len(load_first_study("halving").trials) == 20


def list_candidates(trial_scores):
    return [settings["candidate"] for settings, _ in trial_scores]


def select_best_non_default(trial_scores, count):
    scores = {settings["candidate"]: score for settings, score in trial_scores}
    scores.pop(0, None)
    return sorted(scores, key=scores.get, reverse=True)[:count]


@pytest.mark.parametrize(("trial_count", "middle_count", "last_count"), [(3, 1, 1), (50, 10, 2)])
def test_halving_promotes_best_fifth_of_each_rung(trial_count, middle_count, last_count, jobs):
    bench.run(RandomScorer, COHORT, trials=trial_count, results="runs", **HALVING_OPTIONS)
    first, middle, last = (load_trial_scores("runs", fraction) for fraction in (None, 0.2, 1))
    assert list_candidates(middle) == select_best_non_default(first, middle_count)
    assert list_candidates(last) == [0, *select_best_non_default(middle, last_count)]
    chosen = bench.chosen_settings("runs").query("fold == 0")["value"].item()
    assert {"candidate": chosen} == get_best_settings(last)
    job_counts = Counter(job.method.effort for job in jobs)
    assert job_counts[0.2] == 2 * middle_count
    assert job_counts[1] == 2 * (1 + last_count + 1)  # defaults, promoted trials and final fit
    duplicate_count = 2 * trial_count - job_counts[0.04]
    cost = sum(job.method.effort for job in jobs) - 2 + 0.04 * duplicate_count
    assert cost == pytest.approx(2 * compute_max_search_cost(trial_count, EPOCH_FRACTIONS))


def test_halving_resumes_at_any_rung(jobs):
    options = {"trials": 10, **HALVING_OPTIONS}
    bench.run(RandomScorer, COHORT, results="uninterrupted", **options)
    expected = [(job.method.candidate, job.method.effort) for job in jobs]
    jobs.clear()
    efforts = [effort for _, effort in expected]
    for job_count in (1, efforts.index(0.2) + 1, efforts.index(1) + 1):
        jobs.interrupt_at = job_count
        with pytest.raises(KeyboardInterrupt):
            bench.run(RandomScorer, COHORT, results="resumed", **options)
    bench.run(RandomScorer, COHORT, results="resumed", **options)
    assert [(job.method.candidate, job.method.effort) for job in jobs] == expected
    assert bench.export("resumed").equals(bench.export("uninterrupted"))


def test_halving_is_independent_of_earlier_trial_count():
    chosen = []
    for directory, trial_counts in (("ascending", (4, 10)), ("descending", (10, 4))):
        for trial_count in trial_counts:
            bench.run(
                RandomScorer, COHORT, trials=trial_count, results=directory, **HALVING_OPTIONS
            )
        table = bench.chosen_settings(directory)
        chosen.append(table.sort_values(["variant", "fold"], ignore_index=True))
    assert chosen[0]["variant"].nunique() == 2
    assert chosen[0].equals(chosen[1])


def test_halving_does_not_choose_trial_that_failed_in_last_rung():
    options = {"trials": 5, **HALVING_OPTIONS}
    bench.run(RandomScorer, COHORT, settings=["failure_mode=non-default"], **options)
    assert set(bench.chosen_settings()["value"]) == {0}
    scores = bench.run(
        RandomScorer, COHORT, settings=["failure_mode=all"], results="all", **options
    )
    assert scores["error"].str.contains("every trial failed or was pruned.*diverged late").all()


def test_halving_equals_tpe_for_method_without_epochs(jobs):
    for search in ("tpe", "halving"):
        bench.run("tangent-lr", COHORT, search=search, trials=2, results=search, **OPTIONS)
    assert len({job.method.effort for job in jobs}) == 1
    assert bench.export("halving")["probability"].equals(bench.export("tpe")["probability"])
