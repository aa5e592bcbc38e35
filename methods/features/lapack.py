"""LAPACK routines in float32 that release the interpreter lock, so that threads can share scans.

`numpy.linalg` computes in float64, which takes nearly twice as long, and `scipy.linalg` holds the
lock. SciPy exports the same routines as C functions, which `ctypes` calls without it.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_lapack

from bench.core.arrays import Array

_get_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_get_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
BLOCK_SIZE = 64  # of the workspace, for LAPACK's blocked algorithms


def decompose_symmetric(matrix: Array) -> tuple[Array, Array]:
    """Compute `numpy.linalg.eigh(matrix)` in the precision of `matrix`."""
    if matrix.dtype != np.float32:
        return np.linalg.eigh(matrix)
    size, vectors = len(matrix), np.array(matrix, order="C")
    values, status = np.empty(size, np.float32), np.zeros(1, np.int64)
    work = np.empty(1 + (6 + BLOCK_SIZE) * size + 2 * size**2 + BLOCK_SIZE**2, np.float32)
    integer_work = np.empty(3 + 5 * size, np.int64)
    workspace = (work, len(work), integer_work, len(integer_work))
    _call_routine("ssyevd", b"V", b"L", size, vectors, size, values, *workspace, status)
    if status.any():
        raise np.linalg.LinAlgError("Eigenvalues did not converge")
    return values, vectors.T


def invert_cholesky_factors(matrices: Array) -> Array:
    """Compute L⁻¹ in float32 for each positive definite LLᵀ in `matrices`, count × size × size."""
    factors, status = np.array(matrices, np.float32, order="C"), np.zeros(1, np.int64)
    size = factors.shape[-1]
    if factors.shape[1:] != (size, size):
        raise ValueError(f"matrices must be a stack of square matrices, not {factors.shape}")
    for factor in factors:  # its lower triangle is the upper one in Fortran's order
        _call_routine("spotrf", b"U", size, factor, size, status)
        if status.any():
            raise np.linalg.LinAlgError("Matrix is not positive definite")
        _call_routine("strtri", b"U", b"N", size, factor, size, status)
    factors *= np.tri(size, dtype=np.float32)
    return factors


def _call_routine(name: str, *arguments: bytes | int | Array) -> None:
    """Pass each argument by reference. A 64-bit integer also serves a little-endian 32-bit one."""
    _load_routine(name)(*map(_to_pointer, arguments))


def _to_pointer(argument: bytes | int | Array) -> Any:
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    return argument if isinstance(argument, bytes) else ctypes.byref(ctypes.c_int64(argument))


@cache
def _load_routine(name: str) -> Any:
    capsule = cython_lapack.__pyx_capi__[name]
    return ctypes.CFUNCTYPE(None)(_get_capsule_pointer(capsule, _get_capsule_name(capsule)))
