"""The methods paragraph and the captions mention only what was used."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import SERIAL, make_small_cohort

import bench
from bench.evaluation.variants import Variant
from bench.methods.probe.base import BaseProbeMethod
from bench.methods.probe.solvers import PENALTIES
from bench.methods.registry import BUILT_IN, resolve_method
from bench.reports.html.methods_paragraph import build_methods_paragraph
from bench.reports.verdicts import compute_verdicts
from bench.storage.store import read_results

RUN_OPTIONS = {"seeds": 1, "folds": 2, **SERIAL}


def read_paragraph():
    results = read_results(Path("results/runs"))
    return build_methods_paragraph(results, compute_verdicts(results))


@pytest.mark.usefixtures("skip_figure_export")
@pytest.mark.parametrize("covariates", ["", "site", "age", "sex motion", "site age sex motion"])
def test_methods_paragraph_and_captions_name_only_available_covariates(covariates):
    names, cohort = covariates.split(), make_small_cohort()
    values = {name: getattr(cohort.scans, name) for name in names}
    cohort = bench.make_cohort(cohort.scans.signals, cohort.labels, **values)
    methods = "correlation-lr,confounds" if names else "correlation-lr"
    bench.run(methods, cohort, permutations=1 if len(names) == 1 else None, **RUN_OPTIONS)
    text = read_paragraph() + bench.format_table(added_value=bool(names))
    assert set(re.findall(r"\b(site|age|sex|motion)s?\b", text)) == set(names)


def test_methods_paragraph_omits_skipped_configuration():
    bench.run("correlation-lr", make_small_cohort(), **RUN_OPTIONS)
    bench.run("meanmlp", make_small_cohort(), adjust="age", harmonise="site", **RUN_OPTIONS)
    assert not re.search("regressed|ComBat|meanMLP", read_paragraph())


def describe_as(result, name, variant=None, **changes):
    """Return the paragraph of `result`, as if the built-in method `name` had produced it."""
    spec = resolve_method(name)
    settings = spec.method.settings
    method = replace(
        result.metadata.method, name=name, settings=settings, readout=settings.get("readout")
    )
    metadata = replace(result.metadata, method=method, variant=variant or Variant(), **changes)
    return build_methods_paragraph([replace(result, metadata=metadata)], {})


def test_methods_paragraph_has_what_repetition_needs(baseline_results):
    results = list(baseline_results.values())
    text = build_methods_paragraph(results, compute_verdicts(results))
    strongest, weakest = PENALTIES[[0, -1]].tolist()
    penalties = re.search(r"from (\d+) values between (\S+) and (\S+)", text).groups()
    assert list(map(float, penalties)) == pytest.approx([len(PENALTIES), weakest, strongest])
    for fragment in ("five-fold", "seeds (0, 1)", "shrinkage 0.3", "probability of 0.5", "Holm"):
        assert fragment in text


@pytest.mark.parametrize("name", BUILT_IN)
def test_methods_paragraph_describes_classifier_of_each_method(name, baseline_results):
    text = describe_as(baseline_results["tangent-lr"], name)
    uses_probe = type(resolve_method(name).method).fit is BaseProbeMethod.fit
    assert ("logistic regression" in text) == uses_probe
    assert "as in its citation" not in text


def test_methods_paragraph_describes_borrowing_by_method_and_version(baseline_results):
    result, variant = baseline_results["tangent-lr"], Variant(borrow=("other",))
    text = describe_as(result, "tangent-lr", variant, notes=["Weights were mapped."])
    assert "on its own atlas, which was stacked" in text
    assert "ridge" not in text
    assert text.count("Weights were mapped.") == 1
    assert "added to every training fold" in describe_as(result, "bnt", variant)
    old_fits = [replace(fit, versions={"fenet-bench": "0.1.0.dev0"}) for fit in result.fits]
    assert "ridge" in describe_as(replace(result, fits=old_fits), "tangent-lr", variant)
