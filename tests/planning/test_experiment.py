"""Experiment files."""

from dataclasses import fields
from pathlib import Path

import pytest
from helpers import SERIAL, make_small_cohort
from writers import write_cohort

import bench
from bench.datasets.builtin.synthetic import make_synthetic_raw_cohort
from bench.planning.experiment import OPTION_CLASSES, read_experiments

EXPERIMENT = """
dataset = "data/participants.tsv"
seeds = 1
folds = 2
jobs = 1

[[run]]
methods = ["tangent-lr", "svm"]
labels = 0.5
set.tangent-lr.shrinkage = [0.2, 0.4]

[[run]]
methods = "majority"
shuffle-labels = true

[[study]]
name = "labels"
methods = "correlation-lr"
"""


def test_experiment_file_runs_from_any_directory_and_is_recorded(command, tmp_path):
    write_cohort(tmp_path / "lab/data", make_synthetic_raw_cohort(subject_count=24).records)
    Path("lab/experiment.toml").write_text(EXPERIMENT)
    result = command("run lab/experiment.toml")
    assert result.code == 0, result.err
    for fragment in ("shrinkage=0.2", "shrinkage=0.4", "SVM", "Labels were shuffled", "100%"):
        assert fragment in result.out
    recorded = sorted(Path("results/runs").glob("*.toml"))
    assert len(recorded) == 3
    for file in recorded:
        bench.run(file, results="again", jobs=1)
    assert bench.export("again").equals(bench.export())
    assert "shuffle_labels = true" in bench.report().read_text("utf-8")
    assert set(bench.run("lab/experiment.toml", seeds=2, dry_run=True)["stored"]) == {2}


def test_python_run_is_recorded():
    bench.run("majority", make_small_cohort(), seeds=1, **SERIAL)
    (recorded,) = Path("results/runs").glob("*.toml")
    assert recorded.read_text().splitlines() == [
        'methods = "majority"',
        'dataset = "<from Python: Cohort>"',
        "seeds = 1",
    ]


def test_read_experiments_checks_type_of_every_option():
    lines = ['methods = "majority"', 'dataset = "synthetic"']
    for option in (option for cls in OPTION_CLASSES.values() for option in fields(cls)):
        Path("e.toml").write_text("\n".join([*lines, f"{option.name} = 1979-05-27"]))
        with pytest.raises(bench.BenchError, match=f"the key {option.name} cannot be"):
            read_experiments(Path("e.toml"), {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('methods = "majority"\nsedds = 2', "Unknown key 'sedds'. Did you mean seeds"),
        ('methods = "majority"\nseeds = "five"', "the key seeds cannot be 'five'"),
        ('methods = "majority"\nquick = 1', "the key quick cannot be 1"),
        ('[[run]]\nmethods = "majority"\n[[run]]\nseeds = 1', "run 2: the key methods is missing"),
        ('[[run]]\nmethods = "majority"\nfolds = 1', "run 1: `folds` must be"),
        ('[[study]]\nname = "lables"', "study 1: Unknown study 'lables'"),
        ('[[run]]\nmethods = "majority"\n[[run]]\nmethods = "fennet"', "Unknown method 'fennet'"),
        ("methods = majority", "is not valid TOML.*line 2"),
    ],
)
def test_invalid_experiment_fails_before_running(text, message):
    Path("e.toml").write_text(f'dataset = "synthetic"\n{text}')
    with pytest.raises(bench.BenchError, match=message):
        bench.run("e.toml")
    assert not Path("results").exists()


def test_flag_at_default_overrides_key(command):
    keys = 'protocol = "site"\nresults = "elsewhere"\nseeds = 1\njobs = 1'
    Path("e.toml").write_text(f'dataset = "synthetic"\nmethods = "majority"\n{keys}')
    assert command("run e.toml --protocol cv --results results/runs").code == 0
    assert not Path("elsewhere").exists()
    assert set(bench.scores()["protocol"]) == {"cv"}
    assert set(bench.run("e.toml", protocol="cv")["protocol"]) == {"cv"}


def test_repeatable_options_merge_by_name():
    Path("e.toml").write_text(
        'dataset = "synthetic"\nmethods = "fenet"\nwhere = ["site=A", "site=B", "sex=F"]\n'
        "settings.fenet.epochs = 2\nsettings.fenet.gamma = 1\nsettings.rate = 0.1\n"
        '[[run]]\nsettings.fenet.gamma = [3, 4]\nwhere.sex = "M"'
    )
    (experiment,) = read_experiments(Path("e.toml"), {"settings": ["epochs=9"]})
    assert experiment.options.settings == {"fenet.gamma": [3, 4], "rate": 0.1, "epochs": "9"}
    assert experiment.cohort_options.where == ["site=A", "site=B", "sex=M"]


def test_recorded_experiment_resolves_file_pattern(monkeypatch, tmp_path):
    manifest, _ = write_cohort(
        tmp_path / "study", make_synthetic_raw_cohort(subject_count=12).records
    )
    bench.run("correlation-lr", manifest, files="scans/{subject}.csv", folds=2, seeds=1, **SERIAL)
    (recorded,) = Path("results/runs").resolve().glob("*.toml")
    assert bench.run(recorded, dry_run=True)["stored"].tolist() == [2]
    expected = bench.export()["probability"]
    write_cohort(tmp_path / "other", make_synthetic_raw_cohort(subject_count=12, seed=1).records)
    monkeypatch.chdir("other")  # the pattern fits another study's files here
    bench.run(recorded, **SERIAL)
    assert bench.export()["probability"].equals(expected)


def test_bracket_options_are_not_part_of_path():
    Path("lab/xcp_d").mkdir(parents=True)
    others = '["synthetic[max-motion=0.2]", "xcp_d[task=rest]"]'
    Path("lab/e.toml").write_text(f'dataset = "synthetic"\nmethods = "majority"\nborrow = {others}')
    (experiment,) = read_experiments(Path("lab/e.toml"), {})
    expected = ["synthetic[max-motion=0.2]", f"{Path('lab/xcp_d').resolve()}[task=rest]"]
    assert experiment.source_options.borrow == expected


def test_method_file_is_relative_to_experiment_file():
    Path("lab").mkdir()
    Path("lab/e.toml").write_text('dataset = "synthetic"\nmethods = ["majority", "mine.py:Mine"]')
    (experiment,) = read_experiments(Path("lab/e.toml"), {})
    assert experiment.methods == ["majority", f"{Path('lab/mine.py').resolve()}:Mine"]
