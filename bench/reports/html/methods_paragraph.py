"""Generation of a methods paragraph for a manuscript."""

from collections.abc import Sequence

from bench.datasets.targets import DEFAULT_THRESHOLD
from bench.evaluation.protocols.registry import get_protocol_class
from bench.evaluation.statistics import ALPHA
from bench.reports.captions import (
    describe_cohorts,
    describe_protocol,
    describe_scan_lengths,
    describe_threshold,
    format_title,
    list_cohort_summaries,
)
from bench.reports.html.model_descriptions import describe_borrowing, describe_models
from bench.reports.inference_text import describe_covariates
from bench.reports.markup import Cell, Table, build_header
from bench.reports.permutations import compute_null_distribution, describe_permutation_blocks
from bench.reports.verdicts import Verdicts
from bench.storage.store import ConfigurationResults

# Their `citation` is a description, which `describe_models` replaces.
UNCITED_METHODS = ("confounds", "correlation-lr", "fenet-plus", "majority")
TEST_DESCRIPTIONS = {
    "subjects": "a t-test with subjects or families as units, whose variance combines the "
    "stratified jackknife estimate with the variance between folds",
    "folds": "a t-test over folds, with the variance corrected for overlapping training sets",
    "sites": "a t-test over sites, with the variance corrected for overlapping training sets",
    "test set": "a t-test with the stratified jackknife variance over subjects or families",
}


def build_methods_paragraph(results: Sequence[ConfigurationResults], verdicts: Verdicts) -> str:
    """Describe how one table's `results` and their `verdicts` were obtained.

    The data, the models, the evaluation and the statistics are on separate lines. Configurations
    without fits are omitted.
    """
    results = [result for result in results if result.fits]
    if not results:
        return ""
    paragraphs = [
        [*_describe_data(results), describe_scan_lengths(results), _describe_target(results)],
        [
            _describe_methods(results),
            *describe_models(results),
            *_describe_training(results),
            *describe_borrowing(results),
            *_describe_variants(results),
        ],
        [
            f"The evaluation protocol was {describe_protocol(results)}.",
            _describe_folds(results),
            _describe_repetitions(results),
            _describe_repeated_scans(results),
            _describe_decision_rule(results),
        ],
        [*_describe_statistics(results, verdicts), _describe_permutations(results)],
    ]
    lines = (" ".join(filter(None, sentences)) for sentences in paragraphs)
    return "\n".join(filter(None, lines))


def _describe_methods(results: Sequence[ConfigurationResults]) -> str:
    citations = {}
    for result in results:
        method = result.metadata.method
        is_cited = method.origin or method.name not in UNCITED_METHODS
        citations[method.title] = method.citation if is_cited else ""
    names = [f"{title} ({source})" if source else title for title, source in citations.items()]
    versions = sorted({fit.versions["fenet-bench"] for result in results for fit in result.fits})
    return f"We used fenet-bench {' and '.join(versions)} to evaluate {'; '.join(names)}."


def _describe_data(results: Sequence[ConfigurationResults]) -> list[str]:
    cohorts = list_cohort_summaries(results)
    shapes = {
        f"{cohort.rois} ROIs and {cohort.points} time points"
        if cohort.points
        else f"a connectivity matrix of {cohort.rois} ROIs"
        for cohort in cohorts
    }
    shape_text = " or ".join(sorted(shapes))
    opening = "The cohort was" if len(cohorts) == 1 else "The cohorts were"
    sentences = [f"{opening} {describe_cohorts(results)}, with {shape_text} per scan."]
    if citations := sorted({cohort.citation for cohort in cohorts if cohort.citation}):
        sentences.append(f"Data came from {' and from '.join(citations)}.")
    return sentences


def _describe_folds(results: Sequence[ConfigurationResults]) -> str:
    if not get_protocol_class(results[0].metadata.protocol).accepts_fold_count:
        return ""
    strata = ["class" if results[0].scoring.target.class_names else "quantiles of the target"]
    if any("site" in cohort.covariates for cohort in list_cohort_summaries(results)):
        strata.append("site")
    return (
        f"Folds were stratified by {' and '.join(strata)}, and drawn from hashes of the seed and "
        "the subject IDs, so that methods shared them. Known relatives stayed in one fold."
    )


def _describe_repetitions(results: Sequence[ConfigurationResults]) -> str:
    seeds = sorted({fit.seed for result in results for fit in result.fits})
    fit_counts = [len(result.fits) for result in results]
    low, high = min(fit_counts), max(fit_counts)
    if high == 1:
        return f"Each result is one fit, with the random seed {seeds[0]}."
    fit_text = str(low) if low == high else f"{low} to {high}"
    seed_text = f"the random seed {seeds[0]}"
    if len(seeds) > 1:
        count_text = f"up to {len(seeds)}" if low < high else len(seeds)
        seed_text = f"{count_text} random seeds ({', '.join(map(str, seeds))})"
    return f"Each result is the mean of {fit_text} fits, from {seed_text}."


def _describe_decision_rule(results: Sequence[ConfigurationResults]) -> str:
    class_count = len(results[0].scoring.target.class_names)
    if not class_count:
        return ""
    if class_count > 2:
        return describe_threshold(results) or "The predicted class was the most probable one."
    default = f"The decision threshold was a probability of {DEFAULT_THRESHOLD}."
    return f"{default} {describe_threshold(results)}".strip()


def _describe_training(results: Sequence[ConfigurationResults]) -> list[str]:
    variants, sentences = [result.metadata.variant for result in results], []
    if any(variant.search for variant in variants):
        sentences.append(
            "In rows marked search, hyperparameters were tuned with Optuna (Akiba et al., KDD "
            "2019) within each training fold."
        )
    else:
        sentences.append("No other hyperparameter was tuned.")
    if any(variant.search and variant.search.kind == "halving" for variant in variants):
        sentences.append(
            "Trials were pruned by successive halving of the training budget (Jamieson and "
            "Talwalkar, AISTATS 2016)."
        )
    if any(variant.quick for variant in variants):
        sentences.append("Rows marked quick were trained for a tenth of their epochs.")
    if variants[0].shuffled:
        sentences.append("Labels were shuffled, as a negative control.")
    return sentences


def _describe_variants(results: Sequence[ConfigurationResults]) -> list[str]:
    """Describe the source cohorts and the confound corrections of `results`."""
    variants = [result.metadata.variant for result in results]
    names_by_template = {
        "Models were trained on {}.": [variant.trained_on for variant in variants],
        "Marked rows were pre-trained on {} alone.": [
            variant.pretrained_on for variant in variants
        ],
        "Rows marked source-only were trained on the labels of {} alone.": [
            name for variant in variants for name in variant.borrow if variant.source_only
        ],
        "Marked rows were also pre-trained on the scans of {}, without their labels.": [
            name for variant in variants for name in variant.pretrain_on
        ],
        "Marked rows were initialised from the pre-trained encoder {}.": [
            variant.start_from for variant in variants
        ],
        "In marked rows, confounds ({}) were regressed out, as estimated on the training fold.": [
            name for variant in variants for name in variant.adjust
        ],
        "In marked rows, features were harmonised by {} with ComBat (Johnson et al., Biostatistics "
        "8, 2007), as estimated on the training fold alone.": [
            variant.harmonise for variant in variants
        ],
    }
    sentences = [
        template.format(", ".join(dict.fromkeys(filter(None, names))))
        for template, names in names_by_template.items()
        if any(names)
    ]
    notes = dict.fromkeys(note for result in results for note in result.metadata.notes)
    return [*sentences, *notes]


def _describe_statistics(results: Sequence[ConfigurationResults], verdicts: Verdicts) -> list[str]:
    used_tests = {
        estimate.test
        for verdict in verdicts.values()
        for estimate in (verdict.score, verdict.difference, verdict.matched)
    }
    sentences = []
    if tests := [text for name, text in TEST_DESCRIPTIONS.items() if name in used_tests]:
        sentences.append(
            "The 95% confidence intervals and two-sided p-values came from "
            f"{'; or from '.join(tests)}. The significance level was {ALPHA}."
        )
    if any(verdict.difference.test for verdict in verdicts.values()):
        sentences.append(
            "Comparisons with the highest score were adjusted for all pairs by the Tukey–Kramer "
            "method, and other p-values by Holm's method (Scandinavian Journal of Statistics 6, "
            "1979)."
        )
    covariates = describe_covariates(results, matched=True)
    if covariates and any(verdict.matched.test for verdict in verdicts.values()):
        if results[0].scoring.target.class_names:
            sentences.append(
                f"To assess confounding by {covariates}, the AUC was also computed within "
                "propensity score strata, with overlap weights."
            )
        else:
            sentences.append(
                f"To assess confounding, the partial correlation given {covariates} was also "
                "computed."
            )
    return sentences


def _describe_permutations(results: Sequence[ConfigurationResults]) -> str:
    tests = (compute_null_distribution(item, item.scoring.primary_metric) for item in results)
    counts = sorted({len(test.null_distribution) for test in tests} - {0})
    if not counts:
        return ""
    blocks = describe_permutation_blocks(results)
    return (
        "The first seed's scores were tested against chance with "
        f"{' or '.join(map(str, counts))} permutations of the labels within {blocks} (Ojala and "
        "Garriga, JMLR 11, 2010), with max-T adjustment."
    )


def _describe_repeated_scans(results: Sequence[ConfigurationResults]) -> str:
    cohorts = list_cohort_summaries(results)
    if any(cohort.sessions for cohort in cohorts):
        return (
            "Where the target changed between sessions, each session was scored; folds were "
            "grouped by subject."
        )
    if any(cohort.scans > cohort.people for cohort in cohorts):
        return "A subject's scans stayed in one fold, and their predictions were averaged."
    return ""


def _describe_target(results: Sequence[ConfigurationResults]) -> str:
    target = results[0].scoring.target
    if not target.column:
        return "Patients were the positive class."
    if results[0].metadata.cohort.is_binary:
        return (
            f"The target was {target.column}, with {target.class_names[1]} as the positive class."
        )
    return f"The target was {target.column}."


def build_settings_table(results: Sequence[ConfigurationResults]) -> Table | None:
    """List the settings of each configuration, or return None if none has any."""
    rows = dict.fromkeys(
        (format_title(result), ", ".join(f"{name}={value}" for name, value in settings.items()))
        for result in results
        if result.fits and (settings := result.metadata.method.settings)
    )
    caption = "The settings of each method, as --set names them."
    if any(result.metadata.variant.search for result in results):
        caption += " To list the values that searches selected, run bench export --settings."
    cells = [list(map(Cell, row)) for row in rows]
    return Table(caption, build_header(["Method", "Settings"]), cells, 2) if rows else None
