"""The package's error class, and helpers that build its messages."""

import difflib
from collections.abc import Iterable, Sequence


class BenchError(ValueError):
    """Invalid input or options. The command line prints the message without a traceback."""


def make_unknown_name_error(category: str, name: str, valid_names: Iterable[str]) -> BenchError:
    """Return the error for an unknown `name`, suggesting the closest of `valid_names`."""
    names = list(valid_names)
    by_lowercase = {valid_name.lower(): valid_name for valid_name in names}
    matches = difflib.get_close_matches(name.lower(), by_lowercase, n=3)
    if matches:
        suggestions = " or ".join(by_lowercase[match] for match in matches)
        return BenchError(f"Unknown {category} {name!r}. Did you mean {suggestions}?")
    return BenchError(f"Unknown {category} {name!r}. Choose from: {', '.join(names) or 'none'}.")


def validate_choice(category: str, name: str, valid_names: Iterable[str]) -> str:
    """Return the element of `valid_names` that equals `name`, ignoring letter case."""
    by_lowercase = {valid_name.lower(): valid_name for valid_name in valid_names}
    key = name.strip().lower()
    if key not in by_lowercase:
        raise make_unknown_name_error(category, name, by_lowercase.values())
    return by_lowercase[key]


def format_truncated_list(items: Sequence[str], max_count: int = 5, separator: str = ", ") -> str:
    """Join the first `max_count` of `items`, and count the remainder."""
    text = separator.join(items[:max_count])
    if len(items) > max_count:
        return f"{text}{separator}and {len(items) - max_count} more"
    return text
