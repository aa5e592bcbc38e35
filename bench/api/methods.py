"""Listing, describing and checking methods."""

from collections.abc import Sequence

import pandas as pd

from bench.methods.base import Method
from bench.methods.registry import BUILT_IN, GROUPS, MethodSpec, resolve_method, resolve_methods
from bench.planning.plan import format_required_inputs
from bench.reports.markup import Cell, Table, render_markdown

OneMethod = str | type[Method] | Method
Methods = OneMethod | Sequence[OneMethod]


def list_methods() -> pd.DataFrame:
    """List the built-in methods, and those of installed plug-ins.

    Returns
    -------
    DataFrame
        The columns `method`, `title`, `group` and `family`.
    """
    rows = []
    for method_spec in resolve_methods(GROUPS):
        group = BUILT_IN[method_spec.name].group if method_spec.method.built_in else "plug-in"
        rows.append((method_spec.name, method_spec.title, group, method_spec.family))
    return pd.DataFrame(rows, columns=["method", "title", "group", "family"])


def describe_methods(methods: Methods) -> str:
    """Describe methods: their citations, settings and departures from the originals.

    Parameters
    ----------
    methods : str, Method, or a list of them
        Names, groups, `FILE.py:Class`, classes or instances.

    Returns
    -------
    str
        Markdown.
    """
    return (
        "\n\n".join(
            paragraph
            for method_spec in resolve_methods(methods)
            for paragraph in _describe_method(method_spec)
        )
        + "\n"
    )


def check_method(method: OneMethod) -> list[str]:
    """Run the contract test, which every built-in method passes, on small synthetic cohorts.

    Parameters
    ----------
    method : str or Method
        A name, `FILE.py:Class`, a class or an instance.

    Returns
    -------
    list of str
        The clauses of the contract, all of which hold.

    Raises
    ------
    BenchError
        If the method violates a clause. The message lists each violation.
    """
    from bench.execution.method_checks import check_contract

    return check_contract(resolve_method(method))


def _describe_method(method_spec: MethodSpec) -> list[str]:
    """Return the Markdown paragraphs that describe one method."""
    method = method_spec.method
    summary = [f"{method_spec.family.capitalize()}."]
    summary += [
        f"Needs {format_required_inputs({input_name})}." for input_name in sorted(method.needs)
    ]
    paragraphs = [f"## {method_spec.title} (`{method_spec.name}`)", " ".join(summary)]
    if method_spec.preset:
        preset = ", ".join(f"`{name}={value}`" for name, value in method_spec.preset.items())
        return [*paragraphs, f"`{method.name}` with {preset}."]
    if method.citation:
        paragraphs.append(f"{method.citation}.")
    if method.parameters:
        paragraphs.append(render_markdown(_build_settings_table(method)))
    if method.grid:
        paragraphs.append(f"By default, a grid search varies {', '.join(method.grid)}.")
    if method.departures:
        paragraphs.append("Departures from the original:")
        paragraphs.append("\n".join(f"- {departure}" for departure in method.departures))
    return paragraphs


def _build_settings_table(method: Method) -> Table:
    table = Table(
        "", [("", name) for name in ("Setting", "Default", "Search space", "Description")]
    )
    for name, parameter in method.parameters.items():
        description = parameter.text
        if parameter.choices:
            description += f" ({', '.join(parameter.choices)})"
        search_values = ", ".join(map(str, method.space.get(name, [])))
        table.rows.append(
            [Cell(text) for text in (name, str(method.settings[name]), search_values, description)]
        )
    return table
