"""The command line: its output, its help and its errors."""

import io
import re
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import version

import pandas as pd
import pytest
from helpers import METHODS, SERIAL, make_small_cohort

import bench

RUN = "run --dataset synthetic --jobs 1 --device cpu"


def test_smoke_benchmark_runs_every_method(tmp_path, monkeypatch):
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT")  # as the README runs it, on every core

    def run_bench(line):
        return subprocess.run(
            [sys.executable, "-m", "bench", *line.split()],
            check=True,
            capture_output=True,
            text=True,
        ).stdout

    printed = run_bench("run --methods all,ablation,study --dataset synthetic --quick --folds 2")
    assert printed == run_bench("table")
    assert (tmp_path / "results/runs").is_dir()
    table = pd.read_csv(io.StringIO(run_bench("table --format csv")))
    assert ",".join(table.columns).startswith(
        "dataset,protocol,labels,method,variant,metric,mean,std,fits"
    )
    scores = table.query("metric == 'auc'").set_index("method")
    assert sorted(scores.index) == sorted(METHODS)
    assert (scores["fits"] == 2).all()
    assert (scores["variant"] == "quick folds=2").all()
    assert scores.loc["tangent-lr", "mean"] > 80
    assert run_bench("export").startswith(
        "dataset,protocol,labels,method,variant,seed,fold,subject,label,probability,scans\n"
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{RUN} --methods fennet", "Did you mean fenet"),
        (f"{RUN} --methods fenet --set fenet.gama=1", "Did you mean gamma"),
        (f"{RUN} --methods fenet --set gca.tau=1", "method of this run"),
        (f"{RUN} --methods fenet --set fenet.gamma", "METHOD.NAME=VALUE"),
        (f"{RUN} --methods fenet --set gamma=-1", "gamma must be from 0"),
        (f"{RUN} --methods fenet --set epochs=1.5", "an integer"),
        (f"{RUN} --methods fenet --set bands=upper", "low+high"),
        (f"{RUN} --methods fenet --labels 20", "--labels must be from"),
        (f"{RUN} --methods fenet --folds 100", "too few for 100 folds"),
        (f"{RUN} --methods fenet --protocol loso", "cv, paper, site"),
        (f"{RUN} --methods fenet --trials 5", "--search tpe"),
        (f"{RUN} --methods fenet --device cuda:99", "CUDA devices"),
        (f"{RUN} --methods fenet --only-sites East", "Unknown site"),
        (f"{RUN} --methods nowhere.py:Model", "no file nowhere.py"),
        ("run --methods fenet --dataset abid", "Did you mean abide"),
        ("run --methods fenet --dataset people.tsv", "the file is missing"),
        ("run --methods fenet --dataset abide --atlas cc200", "has no effect on abide"),
        ("data fetch abide --pipeline ccs", "--pipeline applies to abide-pcp"),
        ("data check synthetic --positive 0", "--positive applies to a manifest"),
        ("data check people.tsv --atlas-labels names.tsv", "--atlas-labels"),
        (f"{RUN} --methods fenet --protocol site --folds 3", "Omit --folds"),
        (f"{RUN} --methods majority --search grid", "nothing to tune"),
        (f"{RUN} --methods fenet --search grid --vary gamma --set gamma=1", "is fixed"),
        (f"{RUN} --methods fenet-untrained --set epochs=3", "presets epochs"),
        (f"{RUN} --methods fenet --scheduler tcp://127.0.0.1:1", "Omit --jobs"),
        ("study labels --dataset synthetic --labels 0.5", "Omit --labels"),
        ("study sensitivity --dataset synthetic --set gamma=1", "varies gamma"),
        ("study ablation --dataset synthetic --same-diagnosis", "only to the transfer study"),
        ("explain model --out why --atlas-labels names.tsv", "--atlas-labels"),
        ("table", "no results"),
        ("report", "no results"),
        ("predict model --dataset synthetic", "not a model"),
    ],
)
def test_invalid_input_prints_one_error(command, line, message, tmp_path):
    result = command(line)
    assert (result.code, result.out) == (1, "")
    assert message in result.err
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("name", ["run", "study", "table", "predict", "data fetch", "data check"])
def test_help_shows_usage_without_flag_types(command, name):
    result = command(f"{name} --help")
    assert (result.code, result.out.split()[0]) == (0, "Usage:")
    assert "<bool>" not in result.out


def test_run_names_missing_option(command):
    result = command("run --methods fenet")
    assert result.code == 2
    assert "Missing option '--dataset'" in result.err


@pytest.mark.parametrize(
    ("line", "forbidden"), [("--help", {"numpy", "torch"}), ("table", {"torch", "sklearn"})]
)
def test_commands_import_only_required_modules(line, forbidden):
    bench.run("majority", make_small_cohort(), seeds=1, **SERIAL)
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "bench", line],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {entry.rpartition("|")[2].strip() for entry in process.stderr.splitlines()}
    assert "typer" in imported
    assert not forbidden & imported


def test_linear_methods_do_not_import_torch():
    methods = "majority,confounds,correlation-lr,tangent-lr,fenet-plus,svm,cpm"
    lines = [
        f"run --methods {methods} --dataset synthetic --quick",
        "run --methods tangent-lr --dataset synthetic --quick --adjust age --harmonise site",
        "fit --method tangent-lr --dataset synthetic --out model",
        "predict model --dataset synthetic",
        "explain model --out explanation",
    ]
    script = f"""
import sys
from bench.cli.application import main

for line in {lines}:
    sys.argv = ["bench", *line.split()]
    try:
        main()
    except SystemExit as exit_info:
        assert not exit_info.code, line
    assert "torch" not in sys.modules, line
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_version_prints_package_version(command):
    assert command("--version").out == f"fenet-bench {version('fenet-bench')}\n"


@pytest.mark.parametrize("line", [f"--quiet {RUN}", f"{RUN} --quiet"])
def test_quiet_hides_progress_but_not_results_or_errors(line, command):
    result = command(f"{line} --methods majority --seeds 1")
    assert (result.err, "Majority" in result.out) == ("", True)
    assert "Unknown method" in command(f"{line} --methods nothing").err
    assert "are stored" in command(f"{RUN} --methods majority --seeds 1").err


def test_help_groups_options(command):
    text = command("run --help").out
    assert text.index("Evaluation") < text.index("--protocol") < text.index("Execution")


@pytest.mark.parametrize("flags", ["", "--metrics all", "--by-site"])
def test_table_fits_terminal_width(flags, command, monkeypatch):
    cohorts = [
        replace(make_small_cohort(), name="[red]first"),
        replace(make_small_cohort(seed=1), name="second"),
    ]
    bench.run("majority,tangent-lr", cohorts, seeds=1, settings={"shrinkage": 0.123456}, **SERIAL)
    markdown = command(f"table {flags}").out
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda _: True)
    monkeypatch.setenv("COLUMNS", "200")
    output = re.sub(r"\x1b\[[\d;]*m", "", command(f"table {flags}").out)
    assert max(map(len, output.splitlines())) <= 100
    assert output.index("[red]first") < output.index("Majority class", output.index("[red]first"))
    assert "|" not in output
    assert set(re.findall(r"\d+\.\d\b", markdown)) <= set(re.findall(r"\d+\.\d\b", output))
    assert command(f"table {flags} --format markdown").out == markdown


def test_quiet_keeps_validity_warnings(command):
    bench.fit("tangent-lr", "synthetic", "model", quiet=True)
    result = command("predict model --dataset synthetic --quiet")
    assert result.err.startswith("Warning: The model was trained on 120 of these subjects")
    with pytest.warns(bench.LeakageWarning) as caught:
        bench.predict("model", "synthetic", quiet=True)
    assert caught[0].filename == __file__


def test_errors_spell_options_as_the_caller_does(command):
    assert "--trials requires --search tpe" in command(f"{RUN} --methods fenet --trials 5").err
    with pytest.raises(bench.BenchError, match="`trials` requires search='tpe'"):
        bench.run("fenet", "synthetic", trials=5)
