"""Tests of the estimate of a run's remaining time."""

from dataclasses import replace

import pytest
from helpers import SERIAL, make_small_cohort

import bench
from bench.core.progress import ProgressBar, format_duration
from bench.execution import executors
from bench.execution.scheduling import _EtaEstimator
from bench.execution.tasks import Task


class Tunable(bench.Method):
    level = bench.setting(0)
    space = {"level": [0, 1, 2, 3]}

    def fit(self, train, validation=None):
        pass

    def predict_proba(self, scans):
        return [0.5] * len(scans)


def make_tasks():
    return [Task([("configuration", fold)]) for fold in range(3)]


def test_eta_decreases_as_trials_finish():
    finished, running, pending = tasks = make_tasks()
    eta = _EtaEstimator(tasks)
    eta.add_seconds(finished, 600)
    eta.finish_task(finished)
    assert eta.format_remaining_time(slot_count=1) == "about 20 min left"
    eta.add_seconds(running, 240)
    assert eta.format_remaining_time(slot_count=1) == "about 16 min left"
    eta.add_seconds(running, 3000)  # an overrun does not reduce the estimate of the pending task
    assert eta.format_remaining_time(slot_count=1) == "about 10 min left"
    eta.add_seconds(pending, 300)
    assert eta.format_remaining_time(slot_count=1) == "about 5 min left"


def test_eta_ignores_task_of_concurrent_run():
    skipped, finished, _ = tasks = make_tasks()
    eta = _EtaEstimator(tasks)
    eta.finish_task(skipped)
    assert eta.format_remaining_time(slot_count=1) == ""
    eta.add_seconds(finished, 600)
    eta.finish_task(finished)
    assert eta.format_remaining_time(slot_count=1) == "about 10 min left"


@pytest.mark.parametrize(
    "search", [{"search": "grid"}, {"search": "halving", "trials": 5}], ids=["grid", "halving"]
)
def test_eta_includes_earlier_trials_of_resumed_search(search, jobs, monkeypatch):
    execute_job, notes = executors.execute_job, []
    monkeypatch.setattr(
        executors, "execute_job", lambda *arguments: replace(execute_job(*arguments), seconds=60)
    )
    monkeypatch.setattr(ProgressBar, "advance", lambda _, steps=1, note="": notes.append(note))

    def get_first_estimate(results_directory):
        notes.clear()
        options = {"seeds": 1, "folds": 2, "labels": 1, **search, **SERIAL}
        bench.run(Tunable, make_small_cohort(), results=results_directory, **options)
        return next(filter(None, notes))

    expected = get_first_estimate("uninterrupted")
    jobs_per_fold = [len(job.fits) for job in jobs].index(1) + 1  # a trial has several splits
    assert expected == f"about {format_duration(60 * jobs_per_fold)} left"
    jobs.interrupt_at = len(jobs) + jobs_per_fold - 1
    with pytest.raises(KeyboardInterrupt):
        get_first_estimate("resumed")
    assert get_first_estimate("resumed") == expected
