"""Tests that pin each release's keys and predictions, so that its stored fits are reused.

A method whose predictions change on purpose increments its `version` or gains a setting, and is
listed in `CHANGED_METHODS`.
"""

import json
from pathlib import Path

import pytest
from release_calls import (
    LABEL_FRACTIONS,
    ONE_SEED,
    RUNS,
    list_result_directories,
    predict_first_fold,
)

import bench
from bench.methods.probe import shrinkage

FIXTURES = Path(__file__).parents[1] / "fixtures"
PINNED = {
    version: json.loads((FIXTURES / f"format-{version}/pinned.json").read_text())
    for version in (1, 2)
}
CHANGED_METHODS = {1: {"fenet-f", "fenet-fl", "fenet-fm", "fenet-fh"}, 2: set()}
# Format 1 was pinned with this many labels, and predates shrinkage. Nothing else may have changed.
FORMAT_1_LABEL_COUNT = 19


def list_pinned_versions(name):
    """Return the format versions whose predictions the method `name` must reproduce."""
    return [
        version
        for version, pinned in PINNED.items()
        if name in pinned["predictions"] and name not in CHANGED_METHODS[version]
    ]


def find_changed_keys(pinned_keys, label_fraction, jobs):
    """Return the methods in `pinned_keys` whose default configuration now has a different key."""
    jobs.interrupt_at = 0  # the directories are created before the first fit
    with pytest.raises(KeyboardInterrupt):
        bench.run(list(pinned_keys), "synthetic", labels=label_fraction, **ONE_SEED)
    directories = list_result_directories()
    assert len(directories) == len(pinned_keys)
    return {name for name, key in pinned_keys.items() if key not in directories}


@pytest.mark.parametrize("version", PINNED)
def test_configuration_keys_are_unchanged_unless_predictions_changed(version, jobs, monkeypatch):
    if version == 1:
        monkeypatch.setattr(shrinkage, "MIN_UNSHRUNK_SUBJECTS", 0)
    changed = find_changed_keys(PINNED[version]["keys"], LABEL_FRACTIONS[version], jobs)
    assert changed == CHANGED_METHODS[version]


def test_shrinkage_changes_only_keys_of_probe_methods(jobs):
    probe_methods = {"fenet", "tangent-lr", "confounds"}
    names = [*sorted(probe_methods), "gate", "bnt", "majority"]
    pinned_keys = {name: PINNED[1]["keys"][name] for name in names}
    assert find_changed_keys(pinned_keys, LABEL_FRACTIONS[1], jobs) == probe_methods


@pytest.mark.parametrize("name", PINNED[1]["predictions"] | PINNED[2]["predictions"])
def test_predictions_match_each_release(name, monkeypatch):
    needs_shrinkage = shrinkage.needs_shrinkage

    def needs_shrinkage_unless_format_1(target, training_count, validation_count):
        is_format_1 = training_count == FORMAT_1_LABEL_COUNT
        return not is_format_1 and needs_shrinkage(target, training_count, validation_count)

    monkeypatch.setattr(shrinkage, "needs_shrinkage", needs_shrinkage_unless_format_1)
    # Rounding differs between processors, and A-GCL's adversarial training amplifies it: without
    # vector instructions, its predictions change by 0.003.
    tolerance = 1e-2 if name == "a-gcl" else 2e-4
    versions = list_pinned_versions(name)
    predictions = predict_first_fold(name, [LABEL_FRACTIONS[version] for version in versions])
    for version, actual in zip(versions, predictions, strict=True):
        expected = PINNED[version]["predictions"][name]
        assert actual == pytest.approx(expected, abs=tolerance), f"format {version}"


@pytest.mark.parametrize(
    ("version", "name"),
    [(version, name) for version, pinned in PINNED.items() for name in pinned["requests"]],
)
def test_protocol_search_and_study_keys_are_unchanged(version, name, monkeypatch):
    if version == 1:
        monkeypatch.setattr(shrinkage, "MIN_UNSHRUNK_SUBJECTS", 0)
    RUNS[version][name]()
    actual, expected = set(list_result_directories()), set(PINNED[version]["requests"][name])
    if name == "borrow":  # the source is stacked, and not pooled; its source-only control is new
        assert (len(actual & expected), len(actual - expected), len(expected)) == (1, 2, 2)
    else:
        assert actual == expected
