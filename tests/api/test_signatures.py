"""Signatures, docstrings and errors of the public functions."""

import inspect
import re
from typing import Any

import pytest
from helpers import SERIAL, make_small_cohort

import bench

FUNCTIONS = [name for name in bench.__all__ if name[0].islower()]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_public_parameters_are_typed_and_documented(name):
    function = getattr(bench, name)
    entries = re.findall(r"(?m)^([\w, ]+) : ", inspect.getdoc(function))
    documented = {word for entry in entries for word in entry.split(", ")}
    parameters = inspect.signature(function).parameters
    assert documented == parameters.keys()
    for parameter in parameters.values():
        assert parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        assert parameter.annotation not in (parameter.empty, Any)


def test_quiet_suppresses_logging(capsys):
    bench.run("majority", "synthetic", seeds=1, quiet=True, **SERIAL)
    assert capsys.readouterr().err == ""
    bench.run("majority", "synthetic", seeds=1, **SERIAL)
    assert "5 are stored" in capsys.readouterr().err


def test_model_repr_describes_model():
    assert repr(bench.fit("majority", make_small_cohort())) == (
        "Model(majority, trained on synthetic: 12 ROIs, 48 time points, threshold 0.5)"
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: bench.run("majority", make_small_cohort(), max_motion=0),
            "max_motion.* load_cohort",
        ),
        (
            lambda: bench.predict(
                bench.fit("majority", make_small_cohort()), make_small_cohort(), tr=2
            ),
            "loaded cohort",
        ),
        (lambda: bench.run("majority", make_small_cohort().scans.signals), "make_cohort"),
        (lambda: bench.run("majority", make_small_cohort(), seed=1), "Did you mean seeds"),
        (lambda: bench.load_cohort("synthetic", lenght=20), "Did you mean length"),
        (lambda: bench.format_table(datset="synthetic"), "Did you mean dataset"),
    ],
)
def test_invalid_python_call_names_cause(call, message):
    with pytest.raises(bench.BenchError, match=message):
        call()
