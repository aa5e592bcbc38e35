"""The graph Fourier basis (FENet paper, Eqs. 1 and 2), and graph and temporal frequency bands."""

from collections.abc import Callable

import numpy as np

from bench.core.arrays import Array

Eigensolver = Callable[[Array], tuple[Array, Array]]
BANDS = ("low", "middle", "high")
TEMPORAL_BANDS = {
    "below 0.027 Hz": (0, 0.027),
    "0.027 to 0.073 Hz": (0.027, 0.073),
    "above 0.073 Hz": (0.073, np.inf),
}
EIGENVALUE_TOLERANCE = 1e-9
ENTRY_TOLERANCE = 1e-6  # relative


def compute_fourier_basis(
    edges: Array, solver: Eigensolver = np.linalg.eigh
) -> tuple[Array, Array]:
    """Compute the Laplacian's eigenvalues in ascending order, and its eigenvectors as columns.

    A ReLU in the Fourier domain depends on each eigenvector's sign, and on the basis of a repeated
    eigenvalue's eigenspace. Most brain graphs are disconnected, so both are made canonical and do
    not depend on `solver`.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    laplacian = np.diag(edges.sum(axis=1)) - edges
    component_count, component_labels = connected_components(csr_array(edges > 0), directed=False)
    components = [np.flatnonzero(component_labels == label) for label in range(component_count)]
    eigenvalues, basis, start = np.zeros(len(edges)), np.zeros_like(edges), 0
    for nodes in sorted(components, key=lambda nodes: (-len(nodes), nodes[0])):
        columns = np.arange(start, start + len(nodes))
        start += len(nodes)
        eigenvalues[columns], eigenvectors = solver(laplacian[np.ix_(nodes, nodes)])
        basis[np.ix_(nodes, columns)] = _canonicalize_basis(eigenvalues[columns], eigenvectors)
    ascending = np.argsort(eigenvalues)
    # Eigenvalues that are equal within the tolerance stay in their original order.
    order = ascending[np.lexsort((ascending, _label_eigenspaces(eigenvalues[ascending])))]
    return eigenvalues[order].clip(0), basis[:, order]


def compute_band_indices(roi_count: int, fraction: float) -> dict[str, Array]:
    """Return the eigenvalue indices of each band; "low" and "high" each get `fraction` of them."""
    size = max(1, min(round(fraction * roi_count), (roi_count - 1) // 2))
    return dict(zip(BANDS, np.split(np.arange(roi_count), [size, roi_count - size]), strict=True))


def _label_eigenspaces(eigenvalues: Array) -> Array:
    """Label the ascending `eigenvalues`, with one label for each run of equal values."""
    return np.cumsum(np.diff(eigenvalues, prepend=eigenvalues[0]) > EIGENVALUE_TOLERANCE)


def _find_first_maximum(values: Array) -> Array:
    """Return the first row in each column that equals the maximum within `ENTRY_TOLERANCE`."""
    return np.asarray((values >= (1 - ENTRY_TOLERANCE) * values.max(axis=0)).argmax(axis=0))


def _canonicalize_basis(eigenvalues: Array, vectors: Array) -> Array:
    """Align each vector with the first ROI of largest weight in the rest of its eigenspace."""
    pivots = _find_first_maximum(vectors**2)
    vectors = vectors * np.sign(vectors[pivots, np.arange(len(eigenvalues))])
    labels = _label_eigenspaces(eigenvalues)
    for label in np.flatnonzero(np.bincount(labels) > 1):
        projector = vectors[:, labels == label] @ vectors[:, labels == label].T
        for column in np.flatnonzero(labels == label):
            pivot = _find_first_maximum(projector.diagonal())
            vectors[:, column] = projector[pivot] / np.sqrt(projector[pivot, pivot])
            projector -= np.outer(vectors[:, column], vectors[:, column])
    return vectors


def compute_temporal_masks(timepoint_count: int, tr: Array) -> Array:
    """Return the mask of the Fourier bins in each of `TEMPORAL_BANDS`, bands × scans × bins."""
    frequencies = np.fft.rfftfreq(timepoint_count) / tr[:, None]
    return np.stack(
        [(low <= frequencies) & (frequencies < high) for low, high in TEMPORAL_BANDS.values()]
    )
