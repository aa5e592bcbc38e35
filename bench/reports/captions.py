"""Row titles, captions and warning notes of tables."""

from collections import Counter
from collections.abc import Sequence

from bench.datasets.targets import DEFAULT_THRESHOLD
from bench.evaluation.protocols.registry import get_protocol_class
from bench.reports.groups import group_by, group_by_cohort
from bench.reports.inference_text import join_names
from bench.reports.learning import describe_learning_flags
from bench.storage.records import CohortSummary
from bench.storage.store import PUBLISHED_REMARK, ConfigurationResults

MAX_FAILURE_REASONS = 3
MAX_TITLE_COHORTS = 3
REPRODUCTION_TAG = "our reproduction"  # "published" would suggest the original authors' score
FOLD_COUNT_NAMES = {2: "two", 3: "three", 4: "four", 5: "five", 10: "ten"}


def format_percentage(fraction: float) -> str:
    """Format `fraction` as a percentage, as in "20%"."""
    return f"{100 * fraction:g}%"


def format_title(result: ConfigurationResults) -> str:
    """Return the method's title, followed by the tags of the variant in parentheses."""
    metadata = result.metadata
    title = metadata.place.title or metadata.method.title
    tags = metadata.variant.format_tags(exclude=metadata.place.implied)
    details = " ".join(tag for tag in tags if tag != PUBLISHED_REMARK)
    if PUBLISHED_REMARK in tags:
        details = f"{details}, {REPRODUCTION_TAG}" if details else REPRODUCTION_TAG
    return f"{title} ({details})" if details else title


def list_cohort_summaries(results: Sequence[ConfigurationResults]) -> list[CohortSummary]:
    """Return the most recently stored summary of each cohort, sorted by name."""
    return [_get_latest_summary(group) for group in group_by_cohort(results).values()]


def _get_latest_summary(results: Sequence[ConfigurationResults]) -> CohortSummary:
    return max(results, key=lambda result: result.metadata.requested_at).metadata.cohort


def describe_cohorts(results: Sequence[ConfigurationResults]) -> str:
    """Describe the size and composition of each cohort."""
    descriptions = []
    for cohort_results in group_by_cohort(results).values():
        cohort = _get_latest_summary(cohort_results)
        patients = f"{cohort.patient_sessions} sessions as" if cohort.sessions else cohort.patients
        composition = cohort.composition or f"{patients} patients"
        text = f"{cohort.name}, {cohort.people} subjects ({composition})"
        if cohort.scans != cohort.people:
            text += f" with {cohort.scans} scans"
        if cohort.sessions:
            text += f", scored in each of {cohort.sessions} sessions"
        if cohort.unlabelled:
            text += f", and {cohort.unlabelled} unlabelled subjects for pre-training"
        descriptions.append(text + _describe_test_set(cohort, cohort_results))
    return "; ".join(descriptions)


def _describe_test_set(cohort: CohortSummary, results: Sequence[ConfigurationResults]) -> str:
    """Describe the size of a fixed test set, or return "" under any other protocol."""
    fit = next((fit for result in results for fit in result.fits if fit.subjects), None)
    if not fit or results[0].metadata.protocol != "fixed":
        return ""
    if fit.sessions:
        return f", of which {fit.test_size} sessions were tested"
    patients = f" ({fit.labels.count(1)} patients)" if not cohort.composition else ""
    return f", of whom {fit.test_size}{patients} were tested"


def describe_protocol(results: Sequence[ConfigurationResults]) -> str:
    """Return the protocol's caption, with the label fraction and the fold count filled in."""
    fractions = {result.metadata.label_share for result in results}
    labels = format_percentage(fractions.pop()) if len(fractions) == 1 else "the stated fraction"
    protocol = get_protocol_class(results[0].metadata.protocol)
    return protocol.caption.format(labels=labels, folds=_format_fold_count(results))


def _format_fold_count(results: Sequence[ConfigurationResults]) -> str:
    """Return an adjective such as "five-fold", or "k-fold" if the fold counts differ."""
    counts = {result.fold_count for result in results} - {0}
    if len(counts) != 1:
        return "k-fold"
    (count,) = counts
    return f"{FOLD_COUNT_NAMES.get(count, count)}-fold"


def has_single_test_set(results: Sequence[ConfigurationResults]) -> bool:
    """Return whether the protocol of `results` tests every seed on one held-out set."""
    return get_protocol_class(results[0].metadata.protocol).unit_of_inference == "person"


def describe_tuning(results: Sequence[ConfigurationResults]) -> str:
    """State whether any hyperparameters were tuned."""
    if any(result.metadata.variant.search for result in results):
        return (
            "Rows marked search were tuned by nested validation within each training fold; the "
            "others were not tuned."
        )
    return "Hyperparameters were not tuned: they are the defaults, or as marked."


def describe_scan_lengths(results: Sequence[ConfigurationResults]) -> str:
    """State how many time points each method used, for cohorts whose scans differ in length."""
    sentences = []
    for cohort_results in group_by_cohort(results).values():
        cohort = _get_latest_summary(cohort_results)
        if cohort.cut_reason:
            sentences.append(
                f"Scans of {cohort.name} were truncated to {cohort.points} time points "
                f"({cohort.cut_reason})."
            )
        elif cohort.longest > cohort.points:
            clauses = [f"Scans of {cohort.name} have up to {cohort.longest} time points"]
            fitted = (result for result in cohort_results if result.fits)
            for length, group in group_by(fitted, lambda item: item.metadata.points_read).items():
                if length != 0:  # 0: the method reads no scans; None: it reads whole scans
                    titles = dict.fromkeys(result.metadata.method.title for result in group)
                    extent = f"the first {length} time points" if length else "whole scans"
                    clauses.append(f"{', '.join(titles)} used {extent}")
            sentences.append("; ".join(clauses) + ".")
    return " ".join(sentences)


def describe_threshold(results: Sequence[ConfigurationResults]) -> str:
    """Describe the decision rule, or return "" if every fit used the default threshold."""
    if all(fit.threshold == DEFAULT_THRESHOLD for result in results for fit in result.fits):
        return ""
    if len(results[0].metadata.cohort.target.class_names) > 2:
        return (
            "The predicted class is the one whose probability most exceeds its prevalence among "
            "the training labels."
        )
    return (
        "Where the prevalence among a fold's labelled subjects is under 40% or over 60%, that "
        "prevalence is the decision threshold."
    )


def format_table_title(subject: str, results: Sequence[ConfigurationResults]) -> str:
    """Return a short caption such as "Scores on abide and adhd (cv, 20% of labels)"."""
    names, metadata = list(group_by_cohort(results)), results[0].metadata
    cohorts = join_names(names) if len(names) <= MAX_TITLE_COHORTS else f"{len(names)} cohorts"
    conditions = [metadata.protocol]
    if len({result.metadata.label_share for result in results}) == 1:
        conditions.append(f"{format_percentage(metadata.label_share)} of labels")
    if metadata.variant.shuffled:
        conditions.append("shuffled")
    return f"{subject} on {cohorts} ({', '.join(conditions)})"


def describe_context(results: Sequence[ConfigurationResults]) -> str:
    """Describe the cohorts, protocol and tuning, for `Table.context`."""
    variants = [result.metadata.variant for result in results]
    sentences = [
        f"Cohorts: {describe_cohorts(results)}.",
        f"Protocol {results[0].metadata.protocol}: {describe_protocol(results)}.",
        describe_scan_lengths(results),
        describe_threshold(results),
        _describe_readout(results),
        describe_tuning(results),
    ]
    if any(variant.quick for variant in variants):
        sentences.append(
            "Rows marked quick were trained for a tenth of their epochs. Do not report them."
        )
    if any(PUBLISHED_REMARK in variant.remarks for variant in variants):
        sentences.append(
            f'Rows marked "{REPRODUCTION_TAG}" are runs of fenet-bench that ship with it; they '
            "were not rerun here, and are not the original authors' results."
        )
    if variants[0].shuffled:
        sentences.append("Labels were shuffled, so every score should be at chance.")
    return " ".join(filter(None, sentences))


def _describe_readout(results: Sequence[ConfigurationResults]) -> str:
    methods = [result.metadata.method for result in results if result.fits]
    readouts = [method.readout for method in methods if method.readout]
    if not readouts:
        return ""
    default_readout = "tangent" if "tangent" in readouts else readouts[0]
    if len(set(readouts)) > 1 or any(result.metadata.variant.search for result in results):
        return f"Readout of node-level methods: {default_readout}, unless marked."
    return f"Readout of node-level methods: {default_readout}."


def collect_warnings(results: Sequence[ConfigurationResults]) -> list[str]:
    """Return notes on threats to a table's validity: first per row, then per cohort."""
    notes = [note for result in results for note in _collect_row_warnings(result)]
    notes += dict.fromkeys(note for result in results for note in result.metadata.notes)
    notes += [
        f"{name}: these fits were stored without families, age, sex and head motion, so their "
        "statistical tests ignore them. Repeat their `bench run` to add them."
        for name, cohort_results in group_by_cohort(results).items()
        if any(not result.subject_table and result.subjects.subjects for result in cohort_results)
    ]
    metadata = results[0].metadata
    if metadata.variant.shuffled:  # the cohort warnings concern the true labels
        return notes
    is_site_level = get_protocol_class(metadata.protocol).unit_of_inference == "site"
    for cohort in list_cohort_summaries(results):
        notes += [f"{cohort.name}: {warning.rstrip('.')}." for warning in cohort.warnings]
        single_class_sites = [
            site
            for site, (subject_count, patient_count) in cohort.sites.items()
            if patient_count in (0, subject_count)
        ]
        if single_class_sites and cohort.is_binary and is_site_level:
            notes.append(
                f"{cohort.name}: sites with one class have no AUC: {', '.join(single_class_sites)}."
            )
    return notes


def _collect_row_warnings(result: ConfigurationResults) -> list[str]:
    name, notes = f"{format_title(result)} on {result.metadata.cohort.name}", []
    if result.metadata.skipped:
        notes.append(f"{name} was skipped: it {result.metadata.skipped}.")
    error_counts = Counter(fit.error for fit in result.failures)
    for error, count in error_counts.most_common(MAX_FAILURE_REASONS):
        notes.append(f"{name}: {count} fits failed: {error}")
    return notes + [f"{name}: {sentence}" for sentence in describe_learning_flags(result)]
