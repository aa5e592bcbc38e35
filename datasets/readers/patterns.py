"""Matching of files to table rows by a path pattern, such as series/{subject}_*.tsv.

The directory is listed once, and each path is then parsed to find its rows. Substituting the IDs
into the pattern would not work, since the table and the file names may format an ID differently.
"""

import glob
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.core.errors import BenchError
from bench.core.options import format_option
from bench.datasets.normalization import make_natural_sort_key, normalize_scan_id, normalize_session
from bench.datasets.paths import expand_user_path

SPECIAL_TOKEN_PATTERN = re.compile(r"(\{[^{}/]*\}|\*\*/|\*+|\?)")  # a placeholder or a wildcard
# The 1 in run-1 is not a subject ID, although *{subject}* would match it.
ENTITY_PREFIX_PATTERN = re.compile(
    r"(?i)(?<![a-z])(ses|session|visit|run|task|acq|echo|rest)[-_]?$"
)
ENTITY_COLUMN_PATTERN = re.compile(r"(?i)\s*(ses|visit|run|task|acq|echo)")

Key = tuple[str, ...]  # the normalized value of each placeholder


@dataclass
class PatternMatches:
    """Files that match a pattern, with paths relative to `directory`."""

    directory: Path
    rows_by_file: dict[str, list[int]] = field(default_factory=dict)  # row indices
    unmatched_files: list[str] = field(default_factory=list)  # files that belong to no row


class FilePattern:
    """Path pattern with {column} placeholders and the wildcards *, ? and **/."""

    def __init__(self, text: str | Path) -> None:
        self.text = expand_user_path(str(text).replace("\\", "/")).as_posix()
        self.tokens = [token for token in SPECIAL_TOKEN_PATTERN.split(self.text) if token]
        self.columns = [token[1:-1].strip() for token in self.tokens if _is_placeholder(token)]
        if "" in self.columns or {"{", "}"} & set(SPECIAL_TOKEN_PATTERN.sub("", self.text)):
            raise BenchError(
                f"In {format_option('files', str(text))}, each pair of braces must contain a "
                "column name."
            )

    def find_files(
        self, column_values: Mapping[str, Sequence[str]], directories: Sequence[Path]
    ) -> PatternMatches:
        """Return the matches in the first of `directories` that has a file for any row.

        `column_values` has the values of each column in `self.columns`, one per row.
        """
        rows_by_key = defaultdict(list)
        rows = zip(*(column_values[name] for name in self.columns), strict=True)
        for row, values in enumerate(rows):
            rows_by_key[tuple(map(_normalize_value, self.columns, values, strict=True))].append(row)
        key_prefixes = {key[:end] for key in rows_by_key for end in range(1, len(key) + 1)}
        failed_searches = []
        for directory in directories:
            matches = PatternMatches(directory)
            for path in self._list_files(directory):
                keys = self._find_longest_keys(path, key_prefixes)
                if keys:
                    matches.rows_by_file[path] = sorted(
                        row for key in keys for row in rows_by_key[key]
                    )
                else:
                    matches.unmatched_files.append(path)
            if matches.rows_by_file:
                return matches
            failed_searches.append(matches)
        return max(failed_searches, key=lambda matches: len(matches.unmatched_files))

    def _list_files(self, directory: Path) -> list[str]:
        """List the files that match the pattern with each placeholder replaced by *."""
        glob_pattern = ""
        for token in self.tokens:
            if token in ("**/", "?"):
                glob_pattern += token
            elif not SPECIAL_TOKEN_PATTERN.fullmatch(token):
                glob_pattern += glob.escape(token)
            elif not glob_pattern.endswith("*"):
                glob_pattern += "*"
        paths = glob.glob(glob_pattern, root_dir=directory, recursive=True)  # noqa: PTH207
        files = {Path(path).as_posix() for path in paths if not (directory / path).is_dir()}
        return sorted(files, key=lambda path: (make_natural_sort_key(path), path))

    def _find_longest_keys(self, path: str, key_prefixes: set[Key]) -> set[Key]:
        """Return the longest keys that match `path`: 1_2_rest.tsv belongs to 1_2, not to 1."""
        keys = set(self._iter_keys(path, 0, 0, (), key_prefixes))
        max_length = max((len("".join(key)) for key in keys), default=0)
        return {key for key in keys if len("".join(key)) == max_length}

    def _iter_keys(
        self, path: str, start: int, token_index: int, key: Key, key_prefixes: set[Key]
    ) -> Iterator[Key]:
        """Yield each extension of `key` for which `path[start:]` matches the remaining tokens."""
        if token_index == len(self.tokens):
            if start == len(path):
                yield key
            return
        for end in self._find_token_ends(path, start, token_index):
            extended_key = key
            if _is_placeholder(self.tokens[token_index]):
                extended_key = (*key, _normalize_value(self.columns[len(key)], path[start:end]))
                if not extended_key[-1] or extended_key not in key_prefixes:
                    continue
            yield from self._iter_keys(path, end, token_index + 1, extended_key, key_prefixes)

    def _find_token_ends(self, path: str, start: int, token_index: int) -> list[int]:
        """Return the offsets in `path` at which a token that begins at `start` may end."""
        token = self.tokens[token_index]
        if not SPECIAL_TOKEN_PATTERN.fullmatch(token):
            return [start + len(token)] if path.startswith(token, start) else []
        if token == "**/":
            return [start, *(index + 1 for index in range(start, len(path)) if path[index] == "/")]
        component_end = (path + "/").find("/", start)
        if token == "?":
            return [start + 1] if start < component_end else []
        ends = list(range(start, component_end + 1))
        next_token = self.tokens[token_index + 1] if token_index + 1 < len(self.tokens) else ""
        if next_token and not SPECIAL_TOKEN_PATTERN.fullmatch(next_token):
            return [end for end in ends if path.startswith(next_token, end)]
        if _is_placeholder(token) or _is_placeholder(next_token):  # ID 1 must not match 10
            ends = [end for end in ends if not _is_inside_word(path, end)]
        if _is_placeholder(next_token) and not ENTITY_COLUMN_PATTERN.match(next_token[1:]):
            ends = [end for end in ends if not ENTITY_PREFIX_PATTERN.search(path[start:end])]
        return ends


def _is_placeholder(token: str) -> bool:
    return token.startswith("{")


def _normalize_value(column_name: str, value: str) -> str:
    if ENTITY_COLUMN_PATTERN.match(column_name):
        return normalize_session(value)
    return normalize_scan_id(value)


def _is_inside_word(path: str, offset: int) -> bool:
    neighbours = path[max(offset - 1, 0) : offset + 1]
    return len(neighbours) == 2 and (neighbours.isdigit() or neighbours.isalpha())
