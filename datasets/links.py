"""Pairs of scan indices, and their connected components."""

import numpy as np

from bench.core.arrays import Array

NO_PAIRS = np.zeros((0, 2), int)


def find_equal_pairs(keys: Array) -> Array:
    """Return index pairs (pairs × 2) that link each non-empty key to its first occurrence."""
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    pairs = np.column_stack([first_indices[inverse], np.arange(len(keys))])
    return np.asarray(pairs[keys != ""])


def find_connected_components(node_count: int, *edge_lists: Array) -> Array:
    """Return the lowest node index in each node's connected component.

    Each of `edge_lists` has shape (edges, 2). Folds depend on this numbering.
    """
    edges = np.concatenate(edge_lists)
    if (edges[:, 0] == edges[:, 1]).all():
        return np.arange(node_count)

    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(node_count, node_count))
    _, components = connected_components(graph, directed=False)
    _, first_indices = np.unique(components, return_index=True)
    return np.asarray(first_indices[components])
