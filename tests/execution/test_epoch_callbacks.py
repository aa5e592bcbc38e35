"""The option `on_epoch`."""

import json
import random
import sys
import threading
from pathlib import Path
from unittest import mock

import cloudpickle
import pytest
import torch
from helpers import SERIAL, make_small_cohort

import bench
from bench.execution import executors
from bench.execution.jobs import execute_job
from bench.storage.documents import load_record
from bench.storage.paths import DEFAULT_RESULTS_DIRECTORY, get_fit_path
from bench.storage.records import StoredFit

COHORT = make_small_cohort()
OPTIONS = {"folds": 2, "seeds": 1, "settings": {"epochs": 2}, **SERIAL}
CALLBACK_SOURCE = """
import json

def log_epoch(event):
    with open(f"{event.fold}-{event.epoch}.json", "w") as file:
        json.dump(vars(event), file)
"""


class RandomWalk(bench.Method):
    """Method with its own loop, which draws from the global generators."""

    epochs = bench.setting(1)

    def fit(self, train, validation=None):
        for epoch in range(self.epochs):
            self.value = random.random() * torch.rand(())
            self.report_epoch("fit", epoch + 1, self.epochs, {"training": self.value})

    def predict_proba(self, scans):
        return [float(self.value)] * len(scans)


def test_on_epoch_receives_stored_losses_in_serialized_job(monkeypatch):
    def execute_like_worker(job, scans):
        pickled_job = cloudpickle.dumps(job)
        for name in [name for name in sys.modules if name.startswith("user_method_")]:
            monkeypatch.delitem(sys.modules, name)  # a worker cannot import the user's file
        return execute_job(cloudpickle.loads(pickled_job), scans)

    monkeypatch.setattr(executors, "execute_job", execute_like_worker)
    Path("callback.py").write_text(CALLBACK_SOURCE)
    bench.run("meanmlp", COHORT, on_epoch="callback.py:log_epoch", **OPTIONS)
    events = [json.loads(path.read_text()) for path in sorted(Path().glob("*.json"))]
    assert [(event["fold"], event["epoch"]) for event in events] == [(0, 1), (0, 2), (1, 1), (1, 2)]
    for event in events:
        path = get_fit_path(DEFAULT_RESULTS_DIRECTORY / Path(event["key"]), 0, event["fold"])
        stored_loss = load_record(path, StoredFit).curves["fit"][event["epoch"] - 1]
        assert event["losses"] == {"training": pytest.approx(stored_loss, rel=1e-4)}


def test_on_epoch_changes_no_key_or_prediction():
    events = []

    def draw_random_numbers(event):
        events.append((event.method, random.random(), torch.rand(())))

    for directory, callback in (("with", draw_random_numbers), ("without", None)):
        bench.run(["meanmlp", RandomWalk], COHORT, results=directory, on_epoch=callback, **OPTIONS)
    assert sorted(event[0] for event in events) == ["RandomWalk"] * 4 + ["meanmlp"] * 4
    assert bench.export("with").equals(bench.export("without"))
    names = [{path.name for path in Path(root).rglob("*")} for root in ("with", "without")]
    assert names[0] == names[1]


def test_on_epoch_omits_search_trials_and_permutations():
    events, options = [], {"search": "grid", "vary": "width", "permutations": 1}
    bench.run("meanmlp", COHORT, protocol="paper", on_epoch=events.append, **options, **OPTIONS)
    assert sorted(event.fold for event in events) == [0, 0, 1, 1]
    assert all(event.losses.keys() == {"training", "validation"} for event in events)


def test_on_epoch_reports_pretraining_in_run_and_fit():
    events = []
    bench.run("fenet", COHORT, on_epoch=events.append, **OPTIONS)
    bench.fit("fenet", COHORT[:10], seed=3, settings={"epochs": 2}, on_epoch=events.append)
    assert {event.stage for event in events} == {"pretrain"}
    assert [(event.seed, event.fold) for event in events[::2]] == [(0, 0), (0, 1), (3, None)]


def test_on_epoch_error_fails_the_fit_with_its_location():
    scores = bench.run("meanmlp", COHORT, on_epoch=lambda event: 1 / 0, **OPTIONS)
    assert scores["error"].str.contains("ZeroDivisionError.*test_epoch_callbacks.py").all()


@pytest.mark.parametrize(
    ("method", "on_epoch", "message"),
    [
        ("svm", print, "None of the methods trains in epochs"),
        ("meanmlp", 3, "must be a function, not 3"),
        ("meanmlp", "callback.py", "takes FILE.py:function"),
        ("meanmlp", "callback.py:log_epochs", "Did you mean log_epoch"),
        ("meanmlp", "missing_package:log_epoch", "Cannot import"),
        ("meanmlp", lambda event, lock=threading.Lock(): None, "cannot be sent to worker"),  # noqa: B008
    ],
)
def test_on_epoch_rejects_invalid_value(method, on_epoch, message):
    Path("callback.py").write_text(CALLBACK_SOURCE)
    with pytest.raises(bench.BenchError, match=message):
        bench.run(method, COHORT, on_epoch=on_epoch, jobs=2, device="cpu")


def test_tensorboard_example_writes_each_epoch_and_closes(command, monkeypatch):
    tensorboard = mock.Mock()
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", tensorboard)
    example = Path(__file__).parents[2] / "examples/my_callback.py"
    line = "run --methods meanmlp --dataset synthetic --folds 2 --seeds 1 --set epochs=2 --jobs 1"
    assert command(line, "--on-epoch", f"{example}:log_epoch").code == 0
    writer = tensorboard.SummaryWriter.return_value
    calls = [call.args[::2] for call in writer.add_scalar.call_args_list]
    assert calls == [("fit/training", 1), ("fit/training", 2)] * 2
    assert tensorboard.SummaryWriter.call_count == writer.close.call_count == 2
