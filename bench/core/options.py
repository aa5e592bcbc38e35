"""Declaration, parsing and spelling of options.

Each option is declared once, as a dataclass field. Its flag, its Python keyword, its help and its
docstring entry all derive from that field.
"""

import math
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import field, fields
from pathlib import Path
from typing import Any

from bench.core.errors import BenchError

# The flags that are not an option's Python name with hyphens.
IRREGULAR_FLAGS = {"settings": "--set", "source": "--from"}

_uses_flags = False


def declare_option[T](default: T, text: str, panel: str = "Options", **properties: object) -> T:
    """Declare an option.

    Parameters
    ----------
    default : object
        The default value. `()` makes the flag repeatable.
    text : str
        The description in `--help` and in docstrings.
    panel : str
        The title of its section in `--help`.
    **properties
        Facts about the option for `list_options`, such as `may_be_path=True`.
    """
    return field(default=default, metadata={"help": text, "panel": panel, **properties})


def list_options(options_class: Any, property_name: str) -> list[str]:
    """Return the names of the options that were declared with a true `property_name`."""
    return [item.name for item in fields(options_class) if item.metadata.get(property_name)]


@contextmanager
def use_flag_spelling() -> Iterator[None]:
    """Make `format_option` return command-line flags inside this block."""
    global _uses_flags
    previous, _uses_flags = _uses_flags, True
    try:
        yield
    finally:
        _uses_flags = previous


def get_flag(name: str) -> str:
    """Return the command-line flag of the option `name`."""
    return IRREGULAR_FLAGS.get(name, f"--{name.replace('_', '-')}")


def format_option(name: str, value: object = None) -> str:
    """Spell an option, with its value if one is given, as the caller would type it.

    Examples
    --------
    `format_option("only_sites", "UM")` is `--only-sites UM` on the command line, and
    `only_sites='UM'` in Python. `format_option("pad", True)` is `--pad` or `pad=True`.
    """
    if not _uses_flags:
        return f"`{name}`" if value is None else f"{name}={value!r}"
    if value is None or value is True:
        return get_flag(name)
    return f"{get_flag(name)} {shlex.quote(str(value))}"


def check_range(name: str, value: float | None, low: float, high: float = math.inf) -> None:
    """Raise `BenchError` if the option `name` has a value outside [`low`, `high`]."""
    if value is not None and not low <= value <= high:
        bounds = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise BenchError(f"{format_option(name)} must be {bounds}, not {value:g}.")


def ensure_list[T](value: str | T | Sequence[str | T]) -> list[str | T]:
    """Convert comma-separated text, a sequence or a single object to a list.

    A comma in square brackets, which hold a dataset's options, is not a separator.
    """
    if isinstance(value, str):
        names = re.findall(r"(?:\[[^\[\]]*\]|[^,])+", value)
        return [name.strip() for name in names if name.strip()]
    return list(value) if isinstance(value, Sequence) else [value]


def parse_pairs(
    value: str | Sequence[str] | Mapping[str, Any], usage: str
) -> list[tuple[str, Any]]:
    """Parse a repeatable NAME=VALUE option. `usage` is the start of the error message."""
    if isinstance(value, Mapping):
        return list(value.items())
    pairs = []
    for text in [value] if isinstance(value, str) else value or ():
        name, separator, item_value = text.partition("=")
        if not separator:
            raise BenchError(f"{usage}, not {text!r}.")
        pairs.append((name.strip(), item_value.strip()))
    return pairs


def get_changed_options(options: Any) -> dict[str, Any]:
    """Return the fields of the dataclass `options` that differ from their defaults."""
    values = {
        option.name: (getattr(options, option.name), option.default) for option in fields(options)
    }
    return {
        name: value
        for name, (value, default) in values.items()
        if value is not default and not _equals_default(value, default)
    }


def _equals_default(value: object, default: object) -> bool:
    if default == ():  # a repeatable option
        return not value
    return isinstance(value, str | int | float | Path) and str(value) == str(default)
