"""Write the API reference, and the stub that editors read, from the public docstrings.

python docs/make_reference.py

tests/test_docs.py fails if either file is out of date.
"""

import inspect
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

import bench
from bench.api.public import format_annotation

ROOT = Path(__file__).parents[1]
REFERENCE, STUB = ROOT / "docs/api.md", ROOT / "bench/__init__.pyi"
REFERENCE_HEAD = """# API reference

Every name of the package `bench`. [Python](python.md) shows them in use. This page is written from
the docstrings by `python docs/make_reference.py`.
"""
STUB_HEAD = """# Written by docs/make_reference.py, so that editors see every option as a parameter.

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike
from pandas import DataFrame

from bench.datasets.checks import Check
"""
# The members that users call or override. The others serve the harness.
MEMBERS = {
    "Cohort": ["count_people", "people", "covariates"],
    "EncoderMethod": ["encoder", "loss"],
    "FENetClassifier": ["fit", "predict_proba", "predict", "transform", "embed"],
    "FENetRegressor": ["predict"],
    "GeometricMethod": ["model"],
    "Method": ["pretrain", "fit", "predict_proba", "needs", "state", "depends_on_tr"],
    "Model": ["save"],
    "Scans": ["of", "lengths", "connectivity"],
    "SklearnMethod": ["estimator"],
}


def annotation_text(annotation: Any) -> str:
    return "ArrayLike | None" if annotation == ArrayLike | None else format_annotation(annotation)


def parameter_texts(function: Callable[..., object], typed: bool) -> list[str]:
    texts = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind == parameter.KEYWORD_ONLY and "*" not in texts:
            texts.append("*")
        text = parameter.name
        if parameter.kind == parameter.VAR_KEYWORD:
            text = f"**{text}"
        if typed:
            text += f": {annotation_text(parameter.annotation)}"
        if (default := parameter.default) is not parameter.empty:
            shown = repr(default.as_posix() if isinstance(default, Path) else default)
            text += f" = {shown}" if typed else f"={shown}"
        texts.append(text)
    return [text for text in texts if text != "self"]


def entry(name: str, thing: Any, level: str) -> str:
    """A heading, and the signature and docstring as they stand."""
    lines = []
    if inspect.isfunction(thing) or inspect.ismethod(thing):
        call = f"{name}({', '.join(parameter_texts(thing, typed=False))})"
        lines += [textwrap.fill(call, 96, subsequent_indent="    ", break_on_hyphens=False), ""]
    return "\n".join([f"{level} `{name}`", "", "```text", *lines, inspect.getdoc(thing), "```", ""])


def reference() -> str:
    entries = [REFERENCE_HEAD]
    for name in sorted(bench.__all__, key=lambda name: (name[0].isupper(), name)):
        thing = getattr(bench, name)
        entries.append(entry(name, thing, "##"))
        entries += [entry(f"{name}.{m}", getattr(thing, m), "###") for m in MEMBERS.get(name, [])]
    return "\n".join(entries)


def stub() -> str:
    imports, functions = [], []
    for name in bench.__all__:
        thing = getattr(bench, name)
        if not hasattr(thing, "__wrapped__"):
            imports.append(f"from {thing.__module__} import {name} as {name}\n")
            continue
        parameters = "".join(f"    {text},\n" for text in parameter_texts(thing, typed=True))
        returned = format_annotation(inspect.signature(thing).return_annotation)
        docstring = textwrap.indent(f'"""{thing.__doc__}\n"""', "    ")
        functions.append(f"\ndef {name}(\n{parameters}) -> {returned}:\n{docstring}\n")
    return STUB_HEAD + "".join(sorted(imports)) + "".join(functions)


if __name__ == "__main__":
    REFERENCE.write_text(reference(), "utf-8")
    STUB.write_text(stub(), "utf-8")
