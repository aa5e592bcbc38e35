"""The decorator that adds each option to a public function's signature and docstring."""

import inspect
import re
import textwrap
from collections.abc import Callable
from dataclasses import Field
from typing import Any

from numpy.typing import ArrayLike

from bench.core.signatures import expand_options, get_option_fields

DOCSTRING_WIDTH = 92


def publish_options[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """Expand the options of `function`, and document them at `{options}` in its docstring.

    Editors read the result from `bench/__init__.pyi`, which docs/make_stub.py writes.
    """
    wrapper = expand_options(function, _make_keyword_parameter)
    descriptions = "\n".join(map(_format_parameter_doc, get_option_fields(function)))
    wrapper.__doc__ = inspect.cleandoc(function.__doc__ or "").replace("{options}", descriptions)
    return wrapper


def format_annotation(annotation: Any) -> str:
    """Format `annotation` without module prefixes: `Path | None`, not `pathlib.Path | None`."""
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    text = text.replace(str(ArrayLike), "ArrayLike")
    return re.sub(r"\b(?:[a-z_]\w*\.)+(?=[A-Za-z])", "", text)


def _make_keyword_parameter(field: Field[Any]) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(field.name, kind, default=field.default, annotation=field.type)


def _format_parameter_doc(field: Field[Any]) -> str:
    text = textwrap.fill(field.metadata["help"], DOCSTRING_WIDTH)
    type_name = format_annotation(field.type)
    return f"{field.name} : {type_name}\n{textwrap.indent(text, '    ')}"
