"""Tests of the hashes of user-defined methods."""

import importlib
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import make_small_cohort
from sklearn.svm import SVC, LinearSVC

import bench
from bench.methods.registry import resolve_method


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("class M(bench.SklearnMethod):\n C = bench.setting(1.0)", "a1ccafe18fdf7ae9"),
        ("class M(bench.GeometricMethod):\n epochs = 4", "597f30f01c05cedd"),
        (
            "class M(bench.EncoderMethod):\n"
            " width = bench.setting(64, 'of the embedding', low=2)\n epochs = 20",
            "946e6d08799c9493",
        ),
        (
            "class Base(bench.EncoderMethod):\n readout = 'mean'\nclass M(Base):\n epochs = 3",
            "07323bf6b01d7050",
        ),
        (
            "class M(bench.Method):\n lowest = bench.setting(5, low=1)\n"
            " residual = bench.setting(True, formerly=False)",
            "5ccfdbdb953c67d2",
        ),
    ],
    ids=["sklearn", "geometric", "encoder", "encoder-subclass", "method"],
)
def test_method_hash_matches_earlier_releases(source, expected):
    """The hash covers inherited settings, so a change to an adapter could invalidate fits."""
    exec(source, namespace := {"__name__": "nb", "bench": bench})
    assert resolve_method(namespace["M"]).code_hash == expected


def test_method_hash_is_unchanged_by_reading_annotations():
    notebook = {"__name__": "nb"}
    exec("import bench\nclass B(bench.SklearnMethod):\n    C: float = bench.setting(1.0)", notebook)
    before = resolve_method(notebook["B"]).code_hash
    assert notebook["B"].__annotations__ == {"C": float}
    assert resolve_method(notebook["B"]).code_hash == before


def test_method_hash_covers_only_referenced_globals():
    def compute_cell_hash(**variables):
        cell = """
class UserMethod(bench.Method):
    def fit(self, train, validation=None): self.constant = train.labels[mask].mean()
"""
        exec(cell, namespace := {"__name__": "notebook", "bench": bench, **variables})
        return resolve_method(namespace["UserMethod"]).code_hash

    first = compute_cell_hash(mask=np.arange(3))
    assert (
        first
        == compute_cell_hash(mask=np.arange(3), labels=np.ones(9))
        != compute_cell_hash(mask=np.arange(4))
    )


@dataclass
class Prior:
    strength: float


class AttributeMethod(bench.Method):
    def __init__(self, value=None):
        self.value = value


@pytest.mark.parametrize(
    "make_value",
    [
        lambda i: np.arange(2000) == 1000 + i,
        lambda i: np.int64(i),
        lambda i: torch.full((3,), i, dtype=torch.bfloat16),
        lambda i: pd.DataFrame({"roi": ["A", "BC"[i]]}),
        lambda i: {"left", ("right", "both")[i]},
        lambda i: Path(f"atlas{i}.nii"),
        lambda i: (np.sin, np.cos)[i],
        lambda i: (SVC, LinearSVC)[i],
        lambda i: partial(np.clip, a_max=i),
        lambda i: lambda x: x + i,
        lambda i: Prior(i),
        lambda i: torch.nn.Dropout(i / 2),
        lambda i: [SVC(), SVC(), SVC(C=1 + i)],
    ],
)
def test_method_hash_covers_instance_attributes(make_value):
    first, repeated, other = (
        resolve_method(AttributeMethod(make_value(i))).code_hash for i in (0, 0, 1)
    )
    assert first == repeated != other


def test_run_rejects_different_methods_with_equal_names():
    with pytest.raises(bench.BenchError, match="Two different methods are named AttributeMethod"):
        bench.run([AttributeMethod(1), AttributeMethod(2)], make_small_cohort())


@pytest.mark.parametrize("reference", ["hashed.py:Hashed", "hashed:Hashed"])
def test_method_hash_covers_previously_imported_siblings(reference, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "hashed.py").write_text("import bench, sibling\nclass Hashed(bench.Method): pass")
    (tmp_path / "sibling.py").write_text("import transitive")
    hashes = []
    for value in (1, 2, 1):
        (tmp_path / "transitive.py").write_text(f"def get_value(): return {value}")
        importlib.invalidate_caches()
        importlib.import_module("sibling")
        hashes.append(resolve_method(reference).code_hash)
        for module_name in ("hashed", "sibling", "transitive"):
            sys.modules.pop(module_name, None)
    assert hashes[0] == hashes[2] != hashes[1]
