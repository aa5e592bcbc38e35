"""The report's opening paragraph: the prediction target, the score, chance and confounding."""

from math import isnan

from bench.evaluation.metrics.base import Metric
from bench.evaluation.protocols.registry import get_protocol_class
from bench.evaluation.statistics import Estimate
from bench.reports.captions import format_percentage, format_title
from bench.reports.comparisons import estimate_mean
from bench.reports.inference_text import describe_covariates
from bench.reports.verdicts import NON_IMAGING_METHODS, Verdict, Verdicts
from bench.storage.records import CohortSummary
from bench.storage.store import ConfigurationResults


def build_summary(verdicts: Verdicts) -> str:
    """State the result of one cohort's comparable configurations in a few sentences.

    Parameters
    ----------
    verdicts : mapping of ConfigurationResults to Verdict
        Not empty.

    Returns
    -------
    str
        The sentences describe the imaging method with the highest primary score or, if there is
        none, the highest baseline.
    """
    imaging = [result for result in verdicts if result.identity.method not in NON_IMAGING_METHODS]
    candidates = [result for result in imaging if not result.metadata.variant.source_only]
    candidates = candidates or imaging or list(verdicts)
    best = max(candidates, key=lambda result: verdicts[result].score.mean)
    sentences = [
        _describe_task(best),
        _describe_score(best, verdicts[best], len(candidates)),
        _describe_chance(best, verdicts[best]),
        _describe_error(best),
        _describe_confounding(best, verdicts[best]) if best in imaging else "",
        _describe_covariate_baseline(best, verdicts),
        _describe_ties(best, candidates, verdicts),
        *_list_caveats(best),
    ]
    return " ".join(filter(None, sentences))


def _describe_target(cohort: CohortSummary) -> str:
    """Return a noun phrase for the prediction target of `cohort`."""
    target = cohort.target
    if not target.column:
        return "diagnosis (patient or control)"
    if not target.class_names:
        return target.column
    return f"{target.column} ({', '.join(target.class_names[:-1])} or {target.class_names[-1]})"


def _describe_task(result: ConfigurationResults) -> str:
    metadata, cohort = result.metadata, result.metadata.cohort
    if not cohort.composition and not cohort.sessions:
        size = f"{cohort.patients} patients and {cohort.people - cohort.patients} controls"
    else:
        size = f"{cohort.people} subjects"
    is_fully_labelled = metadata.protocol == "paper" and metadata.method.family == "supervised"
    fraction = f"{format_percentage(metadata.label_share)} of"
    if is_fully_labelled or metadata.label_share == 1:
        fraction = "all"
    return (
        f"We predicted {_describe_target(cohort)} in {cohort.name}, a cohort of {size}, using "
        f"{fraction} the training labels."
    )


def _format_score(estimate: Estimate, metric: Metric) -> str:
    mean, low, high = (
        metric.format_value(value).replace("-", "−")
        for value in (estimate.mean, estimate.low, estimate.high)
    )
    text = f"{mean}%" if metric.is_percentage else mean
    return text if isnan(estimate.low) else f"{text} (95% CI {low} to {high})"


def _get_metric_phrase(result: ConfigurationResults, metric_name: str) -> str:
    title = result.scoring.all_metrics[metric_name].title
    phrases = {"r": "correlation with the observed values", "partial_r": "partial correlation"}
    return phrases.get(metric_name) or title.lower().replace("auc", "AUC")


def _describe_score(result: ConfigurationResults, verdict: Verdict, candidate_count: int) -> str:
    metric_name = result.scoring.primary_metric
    score = _format_score(verdict.score, result.scoring.metrics[metric_name])
    title, phrase = format_title(result), _get_metric_phrase(result, metric_name)
    if candidate_count == 1:
        return f"On held-out subjects, the {phrase} of {title} was {score}."
    noun = "baselines" if result.identity.method in NON_IMAGING_METHODS else "imaging models"
    return (
        f"{title} scored highest of {candidate_count} {noun}: on held-out subjects, its "
        f"{phrase} was {score}."
    )


def _describe_chance(result: ConfigurationResults, verdict: Verdict) -> str:
    if isnan(verdict.score.low):
        return "There are too few fits for a confidence interval or a test against chance."
    unit = "%" if result.scoring.metrics[result.scoring.primary_metric].is_percentage else ""
    chance = f"chance ({result.scoring.chance_level:g}{unit})"
    if verdict.is_above_chance:
        return f"This is significantly above {chance}."
    return f"This is not significantly above {chance}{_describe_adjustment(result, verdict.score)}."


def _describe_error(result: ConfigurationResults) -> str:
    if not (metric := result.scoring.metrics.get("mae")):
        return ""
    return f"The mean absolute error was {_format_score(estimate_mean(result, 'mae'), metric)}."


def _describe_adjustment(result: ConfigurationResults, estimate: Estimate) -> str:
    """Explain why a non-significant `estimate` has an interval that excludes chance."""
    excludes_chance = estimate.low > result.scoring.chance_level
    return " after adjustment for multiple comparisons" if excludes_chance else ""


def _describe_confounding(result: ConfigurationResults, verdict: Verdict) -> str:
    covariates = describe_covariates([result], matched=True)
    if not covariates:
        return "No covariates were available, so confounding was not assessed."
    if not verdict.matched.test:
        return f"The data do not suffice to separate the prediction from {covariates}."
    metric_name = result.scoring.matched_metric
    score = _format_score(verdict.matched, result.scoring.all_metrics[metric_name])
    evidence = f"the {_get_metric_phrase(result, metric_name)} was {score}"
    opening = "Among subjects of similar" if result.scoring.target.class_names else "Given"
    if verdict.may_be_confounded:
        conclusion = (
            "which is not significantly above "
            f"chance{_describe_adjustment(result, verdict.matched)}, so there is no evidence of "
            "prediction beyond the covariates"
        )
    else:
        conclusion = (
            "which is significantly above chance, so the prediction goes beyond the covariates"
        )
    return f"{opening} {covariates}, {evidence}, {conclusion}."


def _describe_covariate_baseline(best: ConfigurationResults, verdicts: Verdicts) -> str:
    baselines = [result for result in verdicts if result.identity.method == "confounds"]
    if not baselines or best in baselines:
        return ""
    baseline = min(baselines, key=lambda result: len(result.identity.variant))
    metric_name = best.scoring.primary_metric
    metric = best.scoring.metrics[metric_name]
    score = _format_score(verdicts[baseline].score, metric)
    return f"With the covariates alone, the {_get_metric_phrase(best, metric_name)} was {score}."


def _describe_ties(
    best: ConfigurationResults, candidates: list[ConfigurationResults], verdicts: Verdicts
) -> str:
    if len(candidates) == 1:
        return ""
    sentence = "The highest of several test scores is an optimistic estimate"
    tied_count = sum(
        verdicts[item].is_tied or verdicts[item].is_inconclusive for item in candidates
    )
    if tied_count and verdicts[best].is_highest:
        others = f"{tied_count} of the other {len(candidates) - 1}"
        if tied_count == len(candidates) - 1:
            others = "the other" if tied_count == 1 else "the others"
        sentence += f", and {others} did not differ significantly from it"
    return f"{sentence}."


def _list_caveats(result: ConfigurationResults) -> list[str]:
    metadata = result.metadata
    conditions = {
        "The labels were shuffled, so every score should be at chance.": metadata.variant.shuffled,
        "This is a quick run, with shortened training: do not report it.": metadata.variant.quick,
        f"Only {len(result.fits)} of its {result.expected_fits} fits are complete.": (
            len(result.fits) < result.expected_fits
        ),
        "The protocol is transductive: pre-training may use the test subjects' unlabelled scans.": (
            get_protocol_class(metadata.protocol).transductive
        ),
    }
    return [sentence for sentence, applies in conditions.items() if applies]
