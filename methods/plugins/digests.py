"""Hashes of user-defined methods, so that a modified method never reuses stored fits.

The hashes enter configuration keys, so changing their input invalidates users' stored fits.
"""

import ast
import dis
import inspect
import sys
from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from functools import partial
from pathlib import Path
from types import CodeType, SimpleNamespace
from typing import Any

from torch import Tensor, nn

from bench.core.hashing import compute_hash
from bench.methods.adapters import EncoderMethod, GeometricMethod, SklearnMethod
from bench.methods.base import Method, Setting
from bench.methods.plugins.loading import get_sibling_paths

# Class attributes that Python creates, some only when the class is pickled or inspected.
IGNORED_ATTRIBUTES = {
    "__slotnames__",
    "__firstlineno__",
    "__static_attributes__",
    "__annotations__",
    "__annotate_func__",
    "__annotations_cache__",
}

# A subclass of an adapter inherits settings, and their descriptions are part of its hash. These
# fixed strings are hashed instead, so that the descriptions can be reworded.
_NETWORK_TOKENS = {
    "epochs": "passes over the training subjects",
    "batch_size": "the most subjects in a step",
    "rate": "learning rate",
    "weight_decay": "weight decay",
    "precision": "of training; auto is bfloat16 where the processor has it",
    "edge_share": "the share of positive correlations that are edges",
}
_ADAPTER_TOKENS: dict[type[Method], dict[str, str]] = {
    SklearnMethod: {"features": "what the estimator sees"},
    GeometricMethod: {**_NETWORK_TOKENS, "node_features": "of nodes"},
    EncoderMethod: {
        **_NETWORK_TOKENS,
        "readout": "from nodes to a subject",
        "shrinkage": "of the tangent readout, toward the identity",
        "node_features": "what a node holds",
        "binary_edges": "drop the edges' weights, as the original's graphs have none",
    },
}
_DESCRIPTION_TOKENS = {
    adapter.parameters[name].text: token
    for adapter, tokens in _ADAPTER_TOKENS.items()
    for name, token in tokens.items()
}


def compute_file_hash(path: Path) -> str:
    """Hash the file at `path` and, transitively, the modules that it imports from its directory."""
    files = [path]
    # In site-packages, the siblings are other installed libraries and not user code.
    if {"site-packages", "dist-packages"}.isdisjoint(path.parts):
        for file in files:  # the list grows during iteration
            files += sorted({*_iter_sibling_imports(file, path.parent)} - {*files})
    return compute_hash(*(file.read_bytes() for file in files))


def _iter_sibling_imports(file: Path, directory: Path) -> Iterator[Path]:
    """Yield the files in `directory` that `file` imports, at module level or in a function."""
    try:
        nodes = ast.walk(ast.parse(file.read_bytes()))
    except SyntaxError:  # reported if and when the file is imported
        return
    for module_name in _iter_imported_modules(nodes):
        for path in get_sibling_paths(directory, module_name):
            if path.is_dir():
                yield from path.rglob("*.py")
            elif path.suffix == ".py" and path.is_file():
                yield path


def _iter_imported_modules(nodes: Iterator[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from (alias.name for alias in node.names)


def compute_method_hash(method: Method) -> str:
    """Hash the source files, the bytecode and the non-setting attributes of `method`.

    The bytecode identifies a class that has no file, as in a notebook.
    """
    tokens: list[object] = []
    for cls in type(method).__mro__[:-1]:
        if cls.__module__.startswith("bench."):
            continue
        file = getattr(sys.modules.get(cls.__module__), "__file__", None)
        if file and Path(file).is_file():
            tokens.append(compute_file_hash(Path(file)))
        tokens += _iter_tokens(cls, cls.__module__, {})
    attributes = {
        name: value for name, value in vars(method).items() if name not in method.parameters
    }
    return compute_hash(*tokens, *_iter_tokens(attributes, type(method).__module__, {}))


def _iter_tokens(obj: Any, module_name: str, seen: dict[int, object]) -> Iterator[object]:
    """Yield the scalars that identify `obj`, following references within `module_name`."""
    if isinstance(obj, bool | int | float | str | bytes | None):
        yield obj
    elif id(obj) not in seen:
        seen[id(obj)] = obj  # hold a reference, so that its id is not reused
        is_code = isinstance(obj, type | partial) or inspect.isroutine(obj)
        for component in (
            _get_code_components(obj, module_name)
            if is_code
            else _get_value_components(obj, module_name)
        ):
            yield from _iter_tokens(component, module_name, seen)


def _get_code_components(obj: Any, module_name: str) -> list[object]:
    """Return the body of a function or class defined in `module_name`, or otherwise its name."""
    if isinstance(obj, staticmethod | classmethod) or inspect.ismethod(obj):
        return [obj.__func__, getattr(obj, "__self__", None)]
    if getattr(obj, "__module__", None) == module_name:
        if inspect.isclass(obj):
            return [
                *obj.__bases__,
                *(v for k, v in vars(obj).items() if k not in IGNORED_ATTRIBUTES),
            ]
        if inspect.isfunction(obj):
            global_values = [obj.__globals__.get(name) for name in _list_global_names(obj.__code__)]
            closure_values = [cell.cell_contents for cell in obj.__closure__ or ()]
            return [
                obj.__code__,
                obj.__defaults__,
                obj.__kwdefaults__,
                *global_values,
                *closure_values,
            ]
    attribute_names = ("__module__", "__qualname__", "__wrapped__", "func", "args", "keywords")
    return [getattr(obj, name, None) for name in attribute_names]


def _get_value_components(obj: Any, module_name: str) -> list[object]:
    """Return the components that identify the value `obj`."""
    match obj:
        case CodeType():
            return [obj.co_code, *obj.co_names, *obj.co_consts]
        case property():
            return [obj.fget]
        case dict():
            return [*obj, *obj.values()]
        case tuple() | list():
            return list(obj)
        case set() | frozenset():
            return [*sorted(map(str, obj))]
        case Path() | Enum() | range() | slice():
            return [repr(obj)]
        case Tensor():
            return [obj.detach().cpu().double().numpy()]
        case nn.Module():
            return [type(obj), repr(obj), obj.state_dict()]
        case Setting():
            obj = replace(obj, text=_DESCRIPTION_TOKENS.get(obj.text, obj.text))
    if inspect.ismodule(obj):
        return [obj.__name__]
    if hasattr(obj, "__array__"):
        import joblib

        return [joblib.hash(obj)]
    if hasattr(obj, "get_params"):  # a scikit-learn estimator
        return [type(obj), obj.get_params()]
    if is_dataclass(obj):
        return [type(obj), *(getattr(obj, item.name, None) for item in fields(obj))]
    if type(obj).__module__ == module_name or type(obj) is SimpleNamespace:
        return [type(obj), getattr(obj, "__dict__", None)]
    return [type(obj), getattr(obj, "__name__", None)]


def _list_global_names(code: CodeType) -> list[str]:
    """List the global names that `code` and its nested functions read."""
    names = (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    nested = (
        name for c in code.co_consts if isinstance(c, CodeType) for name in _list_global_names(c)
    )
    return [*names, *nested]
