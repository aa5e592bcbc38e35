"""Expansion of a dataclass parameter into one keyword parameter per field.

    def run(methods, *, options: RunOptions)   is called as   run(methods, protocol="cv", seeds=3)

Python functions and commands are both made this way, so an option is declared only in its class.
`Annotated[RunOptions, Only("quick")]` takes some of the options, and leaves the rest at their
defaults. A keyword-only parameter `provided_options` gets the options that the call named.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import Field, dataclass, fields, is_dataclass
from typing import Annotated, Any, get_args, get_origin

from bench.core.errors import make_unknown_name_error
from bench.core.logging import suppress_logging
from bench.core.options import declare_option

PROVIDED_OPTIONS = "provided_options"


@dataclass
class MessageOptions:
    """Options that every public function and command takes."""

    quiet: bool = declare_option(False, "Hide progress messages and bars. Warnings still appear.")


class Only:
    """Annotation that restricts an options parameter to the fields `names`."""

    def __init__(self, *names: str) -> None:
        self.names = names


def get_option_fields(function: Callable[..., object]) -> list[Field[Any]]:
    """Return the fields of all options that `function` takes, followed by `quiet`."""
    groups = _get_option_groups(function).values()
    return [
        *(field for _, selected_fields in groups for field in selected_fields),
        *fields(MessageOptions),
    ]


def expand_options[Result](
    function: Callable[..., Result], make_parameter: Callable[[Field[Any]], inspect.Parameter]
) -> Callable[..., Result]:
    """Wrap `function` with one keyword per option. `make_parameter` builds each from its field."""
    signature, groups = inspect.signature(function), _get_option_groups(function)
    parameters = [
        parameter
        for parameter in signature.parameters.values()
        if parameter.name not in (*groups, PROVIDED_OPTIONS)
    ]
    parameters += map(make_parameter, get_option_fields(function))
    names = [parameter.name for parameter in parameters]

    @functools.wraps(function)
    def wrapper(*arguments: Any, quiet: bool = False, **keywords: Any) -> Result:
        if unknown_names := [name for name in keywords if name not in names]:
            raise make_unknown_name_error("option", unknown_names[0], sorted(names))
        options: dict[str, Any] = {}
        if PROVIDED_OPTIONS in signature.parameters:
            options[PROVIDED_OPTIONS] = {
                name: value for name, value in keywords.items() if name not in signature.parameters
            }
        for name, (options_class, selected_fields) in groups.items():
            options[name] = options_class(
                **{
                    field.name: keywords.pop(field.name)
                    for field in selected_fields
                    if field.name in keywords
                }
            )
        with suppress_logging(quiet):
            return function(*arguments, **keywords, **options)

    wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    wrapper.__annotations__["return"] = signature.return_annotation
    return wrapper


def _get_option_groups(function: Callable[..., object]) -> dict[str, tuple[Any, list[Field[Any]]]]:
    """Map each options parameter of `function` to its dataclass and its selected fields."""
    groups = {}
    for name, parameter in inspect.signature(function).parameters.items():
        options_class, subset = parameter.annotation, None
        if get_origin(options_class) is Annotated:
            options_class, subset = get_args(options_class)
        if parameter.kind == parameter.KEYWORD_ONLY and is_dataclass(options_class):
            selected_fields = [
                field
                for field in fields(options_class)
                if subset is None or field.name in subset.names
            ]
            groups[name] = options_class, selected_fields
    return groups
