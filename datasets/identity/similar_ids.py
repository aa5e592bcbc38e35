"""IDs that differ only by a suffix or prefix, such as P01_baseline and P01_followup.

The format alone does not distinguish such visits from different subjects, such as ghent-01 and
ghent-02. If the paired scans are also more similar than others, `similar_ids` must be provided.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bench.core.arrays import Array
from bench.core.errors import format_truncated_list
from bench.core.options import format_option
from bench.datasets.hypothesis_tests import compute_chi_squared_p_value
from bench.datasets.identity import fingerprinting
from bench.datasets.identity.copies import find_copies
from bench.datasets.normalization import split_id
from bench.datasets.raw_cohort import RawCohort, Record

MAX_TESTED_STEMS, MIN_POOL_SIZE, POOL_ROI_COUNT = 60, 200, 64
# Few pairs need more controls each to reach significance.
MIN_CONTROL_COUNT, TOTAL_CONTROL_COUNT = 20, 400
MAX_MEDIAN_P_VALUE = 0.35  # ignores slight similarity, as within a batch of consecutive IDs


class StemRule(NamedTuple):
    """A rule that splits an ID, whose fields are joined by "_", into a stem and an affix."""

    pattern: re.Pattern[str]  # group 1 is the stem
    max_id_count: int  # a stem that is typically shared by more IDs denotes a site or a class
    significance_level: float


# Stored models index stems by position in this tuple, so only append. A suffix after a separator
# or a number usually denotes a visit. The other rules pair many ordinary IDs, so they are stricter.
STEM_RULES = (
    StemRule(re.compile(r"(.+?)(?:_[^_]+)?"), 12, 0.01),
    StemRule(re.compile(r"(\D*\d+).*"), 12, 0.01),
    StemRule(re.compile(r"(\D*\d+\D+\d+).*"), 12, 0.01),
    StemRule(re.compile(r"([^_]+).*"), 12, 0.01),
    StemRule(re.compile(r"([^_]+_[^_]+).*"), 12, 0.01),
    StemRule(re.compile(r"(?:[^_]+_)?(.+)"), 12, 1e-4),
    StemRule(re.compile(r".*?(\d+)\D*"), 12, 1e-4),
    StemRule(re.compile(r"(.+)."), 4, 1e-4),
    StemRule(re.compile(r"(.+).."), 4, 1e-4),
)


def extract_stems(scan_ids: Sequence[str]) -> Array:
    """Return the stem of each ID by each rule, as IDs × rules; "" where a rule does not apply."""
    stems = [
        [match[1] if (match := rule.pattern.fullmatch(text)) else "" for rule in STEM_RULES]
        for text in ("_".join(split_id(scan_id)) for scan_id in scan_ids)
    ]
    return np.array(stems, dtype=str).reshape(len(scan_ids), len(STEM_RULES))


def resolve_similar_ids(raw_cohort: RawCohort, similar_ids: str | None, is_checked: bool) -> None:
    """Merge the subjects with similar IDs if `similar_ids` is "same".

    If `similar_ids` is None and `is_checked` is true, add a problem that requests the option if
    such IDs have similar scans.
    """
    if similar_ids == "different" or not (similar_ids or is_checked):
        return
    record_by_subject = {
        record.normalized_subject_id: record for record in reversed(raw_cohort.usable_records)
    }
    records = list(record_by_subject.values())[::-1]
    groupings = list(_iter_groupings(records))
    similar_groupings = [
        groups
        for rule, groups in groupings
        if _are_groups_similar(raw_cohort, records, groups, rule)
    ]
    if not (similar_groupings or similar_ids):
        return
    if not groupings:
        raw_cohort.problems.append(
            f"{format_option('similar_ids')} has no effect: no IDs differ only by a suffix "
            "or a prefix"
        )
        return
    groups = max(similar_groupings, key=_count_merged_ids) if similar_groupings else groupings[0][1]
    pairs = [" and ".join(records[i].subject for i in group[:2]) for group in groups.values()]
    examples = format_truncated_list(pairs, 3, "; ")
    if similar_ids:
        stems = {
            records[i].normalized_subject_id: stem for stem, group in groups.items() for i in group
        }
        _merge_subjects(raw_cohort, stems)
        raw_cohort.notes.append(f"treated as one subject each: {examples}")
    else:
        raw_cohort.problems.append(
            f"some IDs differ only by a suffix or a prefix ({examples}), and their scans are more "
            "similar than those of different subjects. Set "
            f"{format_option('similar_ids', 'same')} if each set is one subject, or "
            f"{format_option('similar_ids', 'different')} if not; list relatives in a family column"
        )


def match_similar_ids(
    stems: Array, reference_stems: Array, cosines: Array, reference_strata: Array
) -> Array:
    """Return a mask of the scans whose stem is in the reference, if the paired scans are similar.

    Stems are hashes, as scans × rules, with 0 for none. `cosines` are scans × reference scans.
    """
    is_matched = np.zeros(len(stems), bool)
    for rule, column, reference in zip(STEM_RULES, stems.T, reference_stems.T, strict=False):
        intersection = np.intersect1d(column, reference, return_indices=True)
        common_stems, rows, partners = (array[intersection[0] != 0] for array in intersection)
        _, group_sizes = np.unique(reference[np.isin(reference, common_stems)], return_counts=True)
        if len(common_stems) and np.median(group_sizes) <= rule.max_id_count:
            sample = fingerprinting.select_evenly(len(common_stems), MAX_TESTED_STEMS)
            row_cosines = cosines[rows[sample]]
            if _are_pairs_similar(row_cosines, partners[sample], reference, reference_strata, rule):
                is_matched |= np.isin(column, common_stems)
    return is_matched


def _iter_groupings(records: Sequence[Record]) -> Iterator[tuple[StemRule, dict[str, list[int]]]]:
    """Yield each distinct grouping of `records`, as a mapping from stem to indices."""
    seen_groupings = []
    stems = extract_stems([record.subject for record in records])
    for rule, column in zip(STEM_RULES, stems.T.tolist(), strict=True):
        indices_by_stem = defaultdict(list)
        for index, stem in enumerate(column):
            indices_by_stem[stem].append(index)
        groups = {stem: group for stem, group in indices_by_stem.items() if stem and len(group) > 1}
        members = list(groups.values())
        if groups and members not in seen_groupings:
            seen_groupings.append(members)
            if np.median([len(group) for group in members]) <= rule.max_id_count:
                yield rule, groups


def _count_merged_ids(groups: dict[str, list[int]]) -> int:
    return sum(len(group) - 1 for group in groups.values())


def _are_groups_similar(
    raw_cohort: RawCohort, records: Sequence[Record], groups: dict[str, list[int]], rule: StemRule
) -> bool:
    group_numbers = -1 - np.arange(len(records))
    pairs = []
    for group_number, group in enumerate(groups.values()):
        group_numbers[group] = group_number
        first, last = records[group[0]], records[group[-1]]
        if not first.family or first.family != last.family:  # relatives already share a fold
            pairs.append((group[0], group[-1]))
    if not pairs:
        return False
    sample = np.array(pairs)[fingerprinting.select_evenly(len(pairs), MAX_TESTED_STEMS)]
    pool = np.union1d(sample, fingerprinting.select_evenly(len(records), MIN_POOL_SIZE))
    values = [records[index].values for index in pool]
    roi_indices = fingerprinting.select_evenly(values[0].shape[1], POOL_ROI_COUNT)
    deviations = fingerprinting.compute_deviations(
        fingerprinting.compute_profiles(values, raw_cohort.has_series, roi_indices)
    )
    rows, partner_indices = np.searchsorted(pool, sample).T
    cosines = deviations[rows] @ deviations.T
    are_copies = [
        len(find_copies([values[row], values[partner]], raw_cohort.has_series)) > 0
        for row, partner in zip(rows, partner_indices, strict=True)
    ]
    is_included = ~np.array(are_copies)  # copies already share a fold too
    has_classes = bool(raw_cohort.target.class_names)
    strata = np.array([f"{records[i].site} {has_classes and records[i].label}" for i in pool])
    return _are_pairs_similar(
        cosines[is_included], partner_indices[is_included], group_numbers[pool], strata, rule
    )


def _are_pairs_similar(
    cosines: Array, partner_indices: Array, stems: Array, strata: Array, rule: StemRule
) -> bool:
    """Rank each row's cosine with its partner among controls, and combine by Fisher's method.

    The controls are the scans nearest to the partner in ID order that have its stratum (site and
    class) and a different stem. `stems` and `strata` have a value for each column of `cosines`.
    """
    control_count = max(MIN_CONTROL_COUNT, TOTAL_CONTROL_COUNT // max(len(partner_indices), 1))
    p_values = []
    for row, partner in zip(cosines, partner_indices, strict=True):
        controls = np.flatnonzero((strata == strata[partner]) & (stems != stems[partner]))
        controls = controls[np.argsort(np.abs(controls - partner), kind="stable")[:control_count]]
        if len(controls):
            p_values.append((1 + (row[controls] >= row[partner]).sum()) / (1 + len(controls)))
    if not p_values or np.median(p_values) > MAX_MEDIAN_P_VALUE:
        return False
    statistic, level = -2 * np.log(p_values).sum(), rule.significance_level
    return compute_chi_squared_p_value(statistic, 2 * len(p_values), level) < level


def _merge_subjects(raw_cohort: RawCohort, stem_by_subject: dict[str, str]) -> None:
    """Set each record's subject ID to its stem, and its session to the remainder of its ID."""
    for record in raw_cohort.records:
        if stem := stem_by_subject.get(record.normalized_subject_id):
            affix = "_".join(split_id(record.subject)).replace(stem, "", 1).strip("_")
            record.session = record.session or record.normalized_session or affix or stem
            record.person_id = stem
    raw_cohort.qualify_name(["similar-ids=same"])
