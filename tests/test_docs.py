"""Tests of the user guide's examples. The site build executes the gallery and checks anchors."""

import re
import shutil
import tomllib
from pathlib import Path

import make_stub
import pytest
from sphinxext.code_blocks import CODE_BLOCK, execute_block, find_blocks

import bench
from bench.execution.runner import PlannedExperiment

ROOT = Path(__file__).parents[1]


def read_guide(name):
    return (ROOT / f"docs/guide/{name}.md").read_text("utf-8")


def execute_blocks(markdown, language, namespace=None):
    blocks = find_blocks(markdown, language)
    return "".join(execute_block(language, code, namespace) for code in blocks)


def normalize_lines(output):
    """Mask decimals, which depend on the processor, and the padding that depends on them."""
    masked = re.sub(r"-?\d+\.\d+(e-\d+)?|\d+e-\d+", "#", output)
    return [re.sub(r"([ -])\1+", r"\1", line).strip() for line in masked.splitlines()]


def test_tutorial_prints_the_output_shown():
    markdown, stdout, excerpt_count = read_guide("tutorial"), "", 0
    for language, code in CODE_BLOCK.findall(markdown):
        if language == "toml":
            Path("experiment.toml").write_text(code)
        elif language == "text":
            actual_lines = normalize_lines(stdout)
            assert [line for line in normalize_lines(code) if line not in actual_lines] == []
            excerpt_count += bool(code.strip())
        else:
            stdout = execute_block(language, code, {})
    assert excerpt_count == 3
    assert Path(re.search(r"`(results/\S+\.pdf)`", markdown)[1]).read_bytes().startswith(b"%PDF")


def test_python_guide_runs():
    namespace = {"__name__": "notebook"}
    execute_blocks(read_guide("python"), "python", namespace)
    assert namespace["scores"]["auc"].notna().all()
    assert len(namespace["predictions"]) == 3


def test_regression_guide_runs():
    stdout = execute_blocks(read_guide("regression-and-multiclass"), "sh")
    assert "MAE" in stdout
    assert "Macro AUC" in stdout


def test_custom_methods_guide_runs(monkeypatch):
    # Each command would start a worker and import torch again. The encoder guide does use one.
    monkeypatch.setattr(PlannedExperiment, "_needs_isolation", lambda self: False)
    markdown = read_guide("custom-methods")
    shutil.copytree(ROOT / "examples", "examples")
    (source,) = [code for code in find_blocks(markdown, "python") if "BandPower" in code]
    Path("band_power.py").write_text(source)
    execute_blocks(markdown, "sh")
    mean_auc = bench.scores().groupby("method")["auc"].mean()
    assert set(mean_auc.index) == {"MySVM", "MyGNN", "BandPower", "tangent-lr"}
    assert mean_auc["MySVM"] > 70


def test_custom_encoders_guide_runs():
    shutil.copytree(ROOT / "examples", "examples")
    stdout = execute_blocks(read_guide("custom-encoders"), "sh")
    assert "subject,probability,prediction" in stdout
    assert bench.scores()["auc"].mean() > 65


def test_guide_shows_every_example_file():
    blocks = find_blocks(read_guide("custom-methods") + read_guide("custom-encoders"), "python")
    paths = list(ROOT.glob("examples/*.py"))
    assert paths
    assert [path.name for path in paths if path.read_text("utf-8") not in blocks] == []


@pytest.mark.parametrize(
    ("line", "error"), [("bench table --results missing", RuntimeError), ("ls", ValueError)]
)
def test_execute_block_raises_unless_a_bench_command_succeeds(line, error):
    with pytest.raises(error, match=line):
        execute_block("sh", line, {})


def test_relative_links_name_existing_files():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "results/README.md"]
    broken_links = [
        (page.name, target)
        for page in pages
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
        if not (page.parent / target).exists()
    ]
    assert broken_links == []


def test_stub_is_up_to_date():
    expected = make_stub.generate_stub()
    assert make_stub.STUB_PATH.read_text("utf-8") == expected, "run `python docs/make_stub.py`"


def test_citation_has_the_package_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert f"\nversion: {project['version']}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
