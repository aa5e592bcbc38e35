"""Expansion of user-provided paths."""

from pathlib import Path


def expand_user_path(path: str | Path) -> Path:
    """Expand a leading ~ in `path`, unless it names no user, as in ~$scan.csv."""
    try:
        return Path(path).expanduser()
    except RuntimeError, ValueError:
        return Path(path)
