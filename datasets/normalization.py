"""Normalisation of subject IDs, sessions, sites, categories and missing values."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from unicodedata import normalize

MISSING_VALUE_TOKENS = {"", "n/a", "na", "nan", "#n/a", "null", "<na>", "-", "?", "-999", "-9999"}

# Suffixes that follow the subject in a scan ID, as in sub-01_ses-2_task-rest or S01_visit2.
_BIDS_SUBJECT = re.compile(
    r"^(sub[\W_].+?)_(acq|ce|rec|dir|echo|part|chunk|space|res|den|atlas|seg|desc)-.*"
)
_SESSION_OR_RUN = re.compile(r"[\W_]+(ses|task|run|acq|dir|echo)-.*")
_NUMBERED_VISIT = re.compile(r"(?<=\d)[\W_]*(ses|sess|session|run|visit)[\W_]?\d.*")
_SUBJECT_PREFIX = re.compile(r"^sub(j|ject)?([\W_]+|(?=\d))")
_SESSION_PREFIX = re.compile(r"^(session|ses|visit)([\W_]+|(?=\d))")
_SESSION = re.compile(r"(?i)(?<![a-z])(?:ses-([a-z\d]+)|(?:session|sess|ses|visit)[-_ ]?(\d+))")
_TASK = re.compile(r"(?<![a-z])task-([a-z\d]+)")
_INTEGRAL_DECIMAL = re.compile(r"^(-?\d+)[.,]0*$")
_NUMBERED_SAMPLE = re.compile(r"(?i)^(peking|um|leuven|ucla|abide[-_ ]?(ii|2)[-_ ].+)_(\d|long)$")


def normalize_category(value: object) -> str:
    """Normalise a label or code: `ASD` becomes `asd`, `1.0` becomes `1`, and a missing value ""."""
    text = _INTEGRAL_DECIMAL.sub(r"\1", _normalize_text(str(value)))
    if text in MISSING_VALUE_TOKENS:
        return ""
    return {"true": "1", "false": "0"}.get(text, text)


def normalize_site(site: str) -> str:
    """Merge a public cohort's numbered samples of one institution, such as UM_1 and UM_2."""
    return _NUMBERED_SAMPLE.sub(r"\1", site)


@lru_cache(maxsize=2**18)
def normalize_subject_id(scan_id: str) -> str:
    """Return the subject in `scan_id`: `sub-01_ses-2`, `Sub_01`, `1.0` and `1` all become `1`."""
    return _strip_formatting(_strip_entities(scan_id)) or scan_id


def normalize_subject_ids(scan_ids: Sequence[str]) -> list[str]:
    """Return the subject of each of `scan_ids`.

    It is the `make_id_key` of a subject with only one such key, and else `normalize_subject_id`.
    """
    keys_by_subject = defaultdict(set)
    subject_ids = [normalize_subject_id(scan_id) for scan_id in scan_ids]
    for subject_id, scan_id in zip(subject_ids, scan_ids, strict=True):
        keys_by_subject[subject_id].add(make_id_key(scan_id))
    return [
        subject_id if len(keys_by_subject[subject_id]) > 1 else min(keys_by_subject[subject_id])
        for subject_id in subject_ids
    ]


def normalize_scan_id(scan_id: str) -> str:
    """Normalise `scan_id`, keeping any session or run: `sub-01` and `1.0` become `1`."""
    return _strip_formatting(_normalize_text(scan_id))


@lru_cache(maxsize=2**10)
def normalize_session(session: str) -> str:
    """Normalise `session`: `ses-01`, `visit1` and `1.0` all become `1`."""
    return _strip_formatting(_SESSION_PREFIX.sub("", _normalize_text(session)))


def make_id_key(scan_id: str) -> str:
    """Return `scan_id` in lower case, without `sub-` and the leading zeros of an integer.

    Scans are sorted and assigned to folds by this key, so its definition must not change.
    """
    key = scan_id.casefold().removeprefix("sub-")
    if key.isdigit():
        return key.lstrip("0") or "0"
    return key


def split_id(scan_id: str) -> list[str]:
    """Split `scan_id` at separators, after removing `sub-`, the session and the run."""
    return re.findall(r"[^\W_]+", _SUBJECT_PREFIX.sub("", _strip_entities(scan_id)))


def extract_session(text: str) -> str:
    """Return the last session in an ID or path, normalised; "" if there is none."""
    matches = _SESSION.findall(text)
    return normalize_session("".join(matches[-1])) if matches else ""


def extract_task(text: str) -> str:
    """Return the last task in an ID or path; "" if there is none."""
    matches = _TASK.findall(text.casefold())
    return matches[-1] if matches else ""


def make_natural_sort_key(text: str) -> list[str | int]:
    """Return a key that sorts run-2 before run-10."""
    parts = re.split(r"(\d{1,100})", text.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _normalize_text(text: str) -> str:
    return normalize("NFKC", text).strip().casefold()


def _strip_entities(scan_id: str) -> str:
    text = _BIDS_SUBJECT.sub(r"\1", _normalize_text(scan_id))
    return _NUMBERED_VISIT.sub("", _SESSION_OR_RUN.sub("", text))


def _strip_formatting(text: str) -> str:
    """Remove the subject prefix, a zero fraction, separators and zero padding."""
    text = _INTEGRAL_DECIMAL.sub(r"\1", _SUBJECT_PREFIX.sub("", text))
    # Only a separator between digits is significant: 1-11 is not 11-1, but NDAR_A1 is NDARA1.
    text = re.sub(r"(?<![\d-])-|-(?!\d)", "", re.sub(r"[\W_]+", "-", text))
    return re.sub(r"^(\D*)0+(?=\d+$)", r"\1", text)
