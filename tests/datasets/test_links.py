"""The numbering of connected components, on which folds depend."""

import sys

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bench.datasets.links import NO_PAIRS, find_connected_components, find_equal_pairs


@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), max_size=25))
def test_find_connected_components_returns_the_lowest_reachable_index(pairs):
    edges = np.array(pairs, dtype=int).reshape(-1, 2)
    adjacency = np.eye(20, dtype=bool)
    adjacency[*edges.T] = True
    is_reachable = np.linalg.matrix_power(adjacency | adjacency.T, 20)
    components = find_connected_components(20, edges[:5], edges[5:])
    assert components.tolist() == is_reachable.argmax(axis=1).tolist()


def test_find_connected_components_skips_scipy_without_links(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.sparse", None)  # importing it now raises
    self_pairs = find_equal_pairs(np.array(["a", "", "b", ""]))
    assert find_connected_components(4, self_pairs, NO_PAIRS).tolist() == [0, 1, 2, 3]
