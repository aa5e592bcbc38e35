"""Tests of methods from users' files, notebooks and installed plug-ins."""

import sys

import cloudpickle
import numpy as np
import pytest
from helpers import SERIAL, make_small_cohort, predict_probabilities

import bench
from bench.evaluation.protocols.cross_validation import CrossValidation
from bench.methods.registry import resolve_method

SOURCE = """
import numpy as np, torch
import bench
from {helper} import OFFSET

class RandomMethod(bench.Method):
    def fit(self, train, validation=None):
        self.state["constant"] = torch.rand(()) * np.random.rand() / {divisor}

    def predict_proba(self, scans):
        return np.full(len(scans), float(self.state["constant"]) + OFFSET)
"""


def write_method(directory, divisor=2, offset=0.1):
    (directory / "user_helper.py").write_text(f"OFFSET = {offset}")
    (directory / "user_method.py").write_text(SOURCE.format(helper="user_helper", divisor=divisor))


def run_method():
    bench.run("user_method.py:RandomMethod", make_small_cohort(), seeds=1, folds=2, **SERIAL)
    return bench.export()["probability"].unique().item()


def test_run_invalidates_fits_after_editing_file_or_sibling(tmp_path, capsys):
    write_method(tmp_path)
    first = run_method()
    write_method(tmp_path, divisor=4, offset=0.25)
    assert run_method() - 0.25 == pytest.approx((first - 0.1) / 2)
    write_method(tmp_path)
    capsys.readouterr()
    assert run_method() == first
    assert "2 are stored" in capsys.readouterr().err


def test_resolve_method_hashes_file_and_sibling(tmp_path):
    hashes = set()
    for changes in ({}, {"divisor": 4}, {"offset": 0.25}):
        write_method(tmp_path, **changes)
        hashes.add(resolve_method("user_method.py:RandomMethod").code_hash)
    assert len(hashes) == 3


def test_run_invalidates_fits_after_editing_notebook_cell():
    def run_cell(constant):
        namespace = {"__name__": "notebook", "bench": bench, "np": np}
        cell = f"""
def get_constant(): return {constant}
class UserMethod(bench.Method):
    def fit(self, train, validation=None): pass
    def predict_proba(self, scans): return np.full(len(scans), get_constant())
"""
        exec(cell, namespace)
        bench.run(namespace["UserMethod"], make_small_cohort(), seeds=1, folds=2, **SERIAL)
        return set(bench.export()["probability"])

    assert (run_cell(0.25), run_cell(0.75)) == ({0.25}, {0.75})


def test_run_resolves_entry_point(tmp_path, monkeypatch):
    write_method(tmp_path)
    (tmp_path / "user_method-1.dist-info").mkdir()
    (tmp_path / "user_method-1.dist-info/METADATA").write_text("Name: user_method\nVersion: 1\n")
    (tmp_path / "user_method-1.dist-info/entry_points.txt").write_text(
        "[fenet_bench.methods]\nregistered = user_method:RandomMethod\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    try:
        assert "registered" in set(bench.list_methods()["method"])
        scores = bench.run("Registered", make_small_cohort(), seeds=1, folds=2, **SERIAL)
        assert set(scores["method"]) == {"registered"}
    finally:
        del sys.modules["user_method"], sys.modules["user_helper"]


def test_predict_imports_user_code_only_on_request(tmp_path):
    write_method(tmp_path)
    reference, cohort = "user_method.py:RandomMethod", make_small_cohort()
    model = bench.fit(reference, cohort[:30], "model")
    with pytest.raises(bench.BenchError, match=r"method='FILE\.py:Class'"):
        bench.predict("model", cohort[30:])
    assert bench.predict("model", cohort[30:], reference).equals(bench.predict(model, cohort[30:]))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import bench\n1 / 0", "user_method.py, line 2: ZeroDivisionError"),
        ("class UserMethod(:", "SyntaxError"),
        ("class UserMethod: pass", "is not a method"),
        ("import bench\nclass UserMethods(bench.Method): pass", "Did you mean UserMethods"),
        ("import bench\nclass UserMethod(bench.Method): name = 'fenet'", "is reserved"),
        (
            "import bench\nclass UserMethod(bench.Method):\n def fit(self, *_): {}[3]",
            "KeyError: 3 (user_method.py, line 3)",
        ),
        (
            "import bench\nclass UserMethod(bench.Method):\n fit = print\n"
            " def predict_proba(self, s): return s.age",
            "outside 0 to 1",
        ),
    ],
    ids=["exception", "syntax", "base-class", "class-name", "reserved-name", "fit", "prediction"],
)
def test_run_reports_error_in_user_file(source, message, tmp_path, command):
    (tmp_path / "user_method.py").write_text(source)
    result = command("run --methods user_method.py:UserMethod --dataset synthetic --quick --jobs 1")
    assert result.code == 1
    assert message in result.err


@pytest.mark.parametrize("location", ["file", "module", "constructor"])
def test_resolve_method_reports_system_exit(location, tmp_path, monkeypatch):
    source = "import sys, bench\nclass Exits(bench.Method):\n    def __init__(self): sys.exit(0)\n"
    if location != "constructor":
        source += "sys.exit(0)\n"
    (tmp_path / "exits.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(bench.BenchError, match=r"called sys\.exit\(0\)"):
        resolve_method("exits:Exits" if location == "module" else "exits.py:Exits")


def test_resolve_method_reserves_only_specific_names():
    assert resolve_method(type("GCN", (bench.GeometricMethod,), {})).name == "GCN"
    with pytest.raises(bench.BenchError, match="is reserved"):
        resolve_method(type("FENet", (bench.GeometricMethod,), {}))


def test_import_file_pickles_file_and_siblings_by_value(tmp_path):
    """A worker can import neither module, and must predict as the main process does."""
    write_method(tmp_path)
    cohort, method = make_small_cohort(), resolve_method("user_method.py:RandomMethod").method
    split = CrossValidation().get_splits(cohort, 0)[0]
    expected = predict_probabilities(method, cohort, split)
    payload = cloudpickle.dumps((method, sys.modules["user_helper"]))
    del sys.modules[type(method).__module__], sys.modules["user_helper"]
    for path in tmp_path.glob("*.py"):
        path.unlink()
    restored, _ = cloudpickle.loads(payload)
    assert predict_probabilities(restored, cohort, split).tolist() == expected.tolist()
