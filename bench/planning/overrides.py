"""Parsing of the `settings` option, and its assignment to methods."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from bench.core.errors import BenchError, make_unknown_name_error, validate_choice
from bench.core.options import ensure_list, format_option, parse_pairs
from bench.methods.registry import MethodSpec
from bench.planning.options import Settings


@dataclass(frozen=True)
class Assignment:
    """One METHOD.NAME=VALUES entry."""

    method: str  # empty for every method that has the setting
    setting: str
    values: list[Any]  # one configuration per value

    def get_setting_name(self, method_spec: MethodSpec) -> str | None:
        """Return the method's spelling of the setting, or None if the entry does not apply."""
        if self.method and self.method.lower() != method_spec.name.lower():
            return None
        matches = [
            name for name in method_spec.method.parameters if name.lower() == self.setting.lower()
        ]
        name = self.setting if self.setting in matches else next(iter(matches), None)
        # `epochs=5` for every method must not train `fenet-untrained`.
        return None if name in method_spec.preset and not self.method else name


def parse_assignments(settings: Settings, methods: Sequence[MethodSpec]) -> list[Assignment]:
    """Parse `settings`, and reject any entry that has no effect on `methods`."""
    assignments = []
    for key, values in parse_pairs(
        settings, f"{format_option('settings')} takes METHOD.NAME=VALUE"
    ):
        method, _, setting = key.strip().rpartition(".")
        if not ensure_list(values):
            raise BenchError(f"The setting {key} in {format_option('settings')} has no value.")
        assignments.append(Assignment(method, setting.replace("-", "_"), ensure_list(values)))
        _check_effect(assignments[-1], methods)
    return assignments


def expand_settings(
    method_spec: MethodSpec, assignments: Sequence[Assignment]
) -> list[dict[str, Any]]:
    """Return the settings of each of a method's configurations; `a=1,2` gives two."""
    values = {}
    general_first = sorted(assignments, key=lambda assignment: bool(assignment.method))
    for assignment in general_first:
        if name := assignment.get_setting_name(method_spec):
            values[name] = assignment.values
    return [
        dict(zip(values, combination, strict=True)) for combination in product(*values.values())
    ]


def _check_effect(assignment: Assignment, methods: Sequence[MethodSpec]) -> None:
    if assignment.method:
        name = validate_choice(
            "method of this run", assignment.method, (method_spec.name for method_spec in methods)
        )
        methods = [method_spec for method_spec in methods if method_spec.name == name]
    if any(assignment.get_setting_name(method_spec) for method_spec in methods):
        return
    if presetting_methods := [
        method_spec.name for method_spec in methods if assignment.setting in method_spec.preset
    ]:
        name, setting = presetting_methods[0], assignment.setting
        raise BenchError(
            f"Method {name!r} presets {setting}. Override it with "
            f"{format_option('settings', f'{name}.{setting}=VALUE')}."
        )
    setting_names = {name for method_spec in methods for name in method_spec.method.parameters}
    raise make_unknown_name_error("setting", assignment.setting, sorted(setting_names))
