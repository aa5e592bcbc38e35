"""Caches of features: per-scan results that do not depend on model parameters, and embeddings.

The key of a result is a hash of the signals that it depends on. A result therefore never belongs
to other signals, and sharing it between folds cannot leak information.

A run iterates over its cohort repeatedly, so an LRU cache, such as those of `functools` and
`cachetools`, would never hit once the cohort exceeds its capacity. The per-scan cache evicts from
the least recently used namespace, and within that namespace at random.
"""

import random
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Literal, Protocol, Self

import numpy as np
from xxhash import xxh3_128_digest

from bench.core.arrays import Array, ArrayDict
from bench.core.errors import BenchError
from bench.core.threads import limit_blas_threads, map_threaded
from bench.datasets.scans import COVARIATE_DEFAULTS, Scans
from bench.methods.features.graphs import correlate_series, restore_diagonal

InputType = Literal["signals", "series", "connectivity", "nothing"]
ScanFunction = Callable[..., Mapping[str, Array]]
CPU_CACHE_BYTES = 512 * 2**20
SCAN_BATCH_SIZE = 64


class _SupportsNbytes(Protocol):
    @property
    def nbytes(self) -> int: ...


class ScanCache[T: _SupportsNbytes]:
    """Results on one device, indexed by namespace (a function with its arguments) and by scan.

    `capacity` is in bytes, and `to_device` converts each array of a result.
    """

    def __init__(self, capacity: int, to_device: Callable[[Array], T]) -> None:
        self.capacity, self.to_device = capacity, to_device
        self.namespaces: OrderedDict[Hashable, dict[Hashable, dict[str, T]]] = OrderedDict()
        self.byte_count = 0
        self.lock = threading.Lock()
        self.function_locks: dict[Hashable, threading.Lock] = {}
        self.rng = random.Random(0)

    def compute_results(
        self,
        function: ScanFunction,
        scans: Scans,
        args: tuple[Hashable, ...],
        reads: InputType,
        scan_args: Sequence[Hashable],
    ) -> list[dict[str, T]]:
        """Return the result of each scan, and compute the missing ones; see `iter_per_scan`."""
        arrays, preprocess = _select_inputs(scans, reads)
        namespace = (function, preprocess, args)
        inputs: list[tuple[Any, ...]] = [
            (array, *scan_args[index : index + 1]) for index, array in enumerate(arrays)
        ]
        keys = [(compute_content_key(scan_input[0]), *scan_input[1:]) for scan_input in inputs]

        def compute_result(scan_input: tuple[Any, ...]) -> ArrayDict:
            outputs = function(preprocess(scan_input[0]), *args, *scan_input[1:])
            return {name: _copy_as_float32(array) for name, array in outputs.items()}

        # Fits that share a process request the same scans concurrently. The lock avoids duplicates.
        with self.function_locks.setdefault(function, threading.Lock()), limit_blas_threads():
            results = self.get_results(namespace, keys)
            missing = {key: x for key, x in zip(keys, inputs, strict=True) if key not in results}
            computed = map_threaded(compute_result, missing.values())
            for key, outputs in zip(missing, computed, strict=True):
                results[key] = {name: self.to_device(array) for name, array in outputs.items()}
                self.add_result(namespace, key, results[key])
        return [results[key] for key in keys]

    def get_results(
        self, namespace: Hashable, keys: Sequence[Hashable]
    ) -> dict[Hashable, dict[str, T]]:
        """Return the cached results among `keys`, and mark `namespace` as recently used."""
        with self.lock:
            if namespace not in self.namespaces:
                return {}
            self.namespaces.move_to_end(namespace)
            results = self.namespaces[namespace]
            return {key: results[key] for key in keys if key in results}

    def add_result(self, namespace: Hashable, key: Hashable, result: dict[str, T]) -> None:
        """Insert `result`, and evict results until the cache is within its capacity."""
        with self.lock:
            self.namespaces.setdefault(namespace, {})[key] = result
            self.namespaces.move_to_end(namespace)
            self.byte_count += _count_bytes(result)
            while self.byte_count > self.capacity:
                self._evict_result()

    def _evict_result(self) -> None:
        namespace, results = next(iter(self.namespaces.items()))
        key = next(islice(results, self.rng.randrange(len(results)), None))
        self.byte_count -= _count_bytes(results.pop(key))
        if not results:
            del self.namespaces[namespace]


CPU_CACHE = ScanCache[Array](CPU_CACHE_BYTES, np.asarray)


def iter_per_scan(
    function: ScanFunction,
    scans: Scans,
    *args: Hashable,
    reads: InputType,
    scan_args: Sequence[Hashable] = (),
) -> Iterator[ArrayDict]:
    """Apply `function` to each scan through the cache, and yield the results.

    Parameters
    ----------
    function : callable
        Called as ``function(scan, *args)``. It returns a mapping of names to arrays.
    scans : Scans
        The scans to process.
    *args : hashable
        Further arguments of `function`, equal for all scans.
    reads : {"signals", "series", "connectivity"}
        The content of ``scan``: time points × ROIs at the common length, the same at the scan's
        full length, or the ROIs × ROIs correlations of the full scan.
    scan_args : sequence of hashable
        If not empty, a last argument of `function` for each scan.

    Yields
    ------
    dict of str to ndarray
        The arrays belong to the cache and must not be modified. float64 is converted to float32.
    """
    for start in range(0, len(scans), SCAN_BATCH_SIZE):
        batch = slice(start, start + SCAN_BATCH_SIZE)
        yield from CPU_CACHE.compute_results(function, scans[batch], args, reads, scan_args[batch])


def compute_per_cohort(function: Callable[[], Array], scans: Scans, *args: Hashable) -> Array:
    """Return the cached `function()`, which must depend only on `scans`, their TRs and `args`."""
    cache = CPU_CACHE
    key = (args, scans.points, scans.tr.tobytes(), *map(compute_content_key, scans.series))
    with cache.function_locks.setdefault(compute_per_cohort, threading.Lock()):
        result = cache.get_results(compute_per_cohort, [key]).get(key)
        if result is None:
            result = {"value": function()}
            if _count_bytes(result) > cache.capacity:  # inserting it would evict everything
                return result["value"]
            cache.add_result(compute_per_cohort, key, result)
    return result["value"].copy()


def compute_content_key(array: Array) -> Hashable:
    """Compute a key that is equal for arrays of equal shape, dtype and values."""
    return array.shape, array.dtype, xxh3_128_digest(np.ascontiguousarray(array).data)


def _select_inputs(
    scans: Scans, reads: InputType
) -> tuple[Sequence[Array], Callable[[Array], Array]]:
    """Return each scan's array, and the function that converts it to the input type `reads`."""
    if reads == "signals":
        return list(scans.signals), np.asarray
    if reads == "connectivity":
        return scans.series, correlate_series if scans.has_series else restore_diagonal
    if not scans.has_series:
        raise BenchError("This method needs time series, and the cohort has only matrices.")
    return scans.series, np.asarray


def _copy_as_float32(array: Array) -> Array:
    return np.array(array, np.float32 if array.dtype == np.float64 else array.dtype, order="C")


def _count_bytes(result: Mapping[str, _SupportsNbytes]) -> int:
    return sum(array.nbytes for array in result.values())


class FeatureCache:
    """Features of a pre-trained method, scans × features, for reuse in repeated fits.

    The features are valid only for `settings`. Deep copies of a method share one instance.
    """

    def __init__(self, scans: Scans, features: Array, settings: Mapping[str, object]) -> None:
        self.row_indices = {key: index for index, key in enumerate(_compute_scan_keys(scans))}
        self.features, self.settings = features, dict(settings)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def get_features(self, scans: Scans, extract_features: Callable[[Scans], Array]) -> Array:
        """Return the features of `scans`, extracting the missing ones. Do not modify the result."""
        rows = np.array([self.row_indices.get(key, -1) for key in _compute_scan_keys(scans)])
        if np.array_equal(rows, np.arange(len(self.features))):
            return self.features
        features: Array = self.features[rows]
        if (is_missing := rows < 0).any():
            features[is_missing] = extract_features(scans[is_missing])
        return features


def _compute_scan_keys(scans: Scans) -> list[Hashable]:
    """Compute a key of each scan's signals and covariates, the latter as text since NaN != NaN."""
    columns = (getattr(scans, name).tolist() for name in (*COVARIATE_DEFAULTS, "source"))
    return [
        (compute_content_key(series), scans.points, str(covariates))
        for series, covariates in zip(scans.series, zip(*columns, strict=True), strict=True)
    ]
