"""The score table, laid out as the paper's Table 2: methods in rows and cohorts in columns."""

from collections.abc import Sequence
from math import isnan

from bench.evaluation.studies.base import SCORES_CAPTION
from bench.reports.captions import (
    collect_warnings,
    describe_context,
    format_table_title,
    format_title,
    has_single_test_set,
)
from bench.reports.comparisons import compute_chance_scores, estimate_mean, summarize_scores
from bench.reports.groups import FAMILY_LABELS, group_by_cohort
from bench.reports.inference_text import describe_covariates, describe_tests
from bench.reports.learning import is_flagged
from bench.reports.markup import MISSING_CELL, Cell, Rank, Table, build_header
from bench.reports.paper import REPORTED_SCORES_NOTE, get_reported_score
from bench.reports.verdicts import Verdict, Verdicts
from bench.storage.store import ConfigurationResults, RowKey

COVARIATES_SYMBOL = "†"
TIED_SYMBOL = "≈"
INCONCLUSIVE_SYMBOL = "?"
CONFOUNDED_SYMBOL = "‡"
UNASSESSED_SYMBOL = "°"
NOT_LEARNED_SYMBOL = "!"
FOOTNOTES = {
    COVARIATES_SYMBOL: "uses covariates{covariates}.",
    TIED_SYMBOL: "{metric} is not significantly different from the highest ({tests}; Tukey's "
    "adjustment for all pairwise comparisons; 5% level). This is not evidence of equivalence.",
    INCONCLUSIVE_SYMBOL: "too few fits to compare {metric} with the highest.",
    CONFOUNDED_SYMBOL: "{metric} is not significantly above chance{matching} (Holm's adjustment; "
    "5% level).",
    UNASSESSED_SYMBOL: "confounding was not assessed, since only fold scores are stored.",
    NOT_LEARNED_SYMBOL: "may have learned nothing: in most fits, the predictions hardly vary or "
    "the loss hardly moved.",
}


def get_default_metrics(results: Sequence[ConfigurationResults]) -> list[str]:
    """Return the names of the metrics that a score table shows by default."""
    is_imbalanced = any(result.metadata.cohort.is_imbalanced for result in results)
    return results[0].scoring.get_default_metrics(is_imbalanced)


def build_score_table(
    results: Sequence[ConfigurationResults],
    verdicts: Verdicts,
    metric_names: Sequence[str] = (),
    vs_paper: bool = False,
    caption_template: str = SCORES_CAPTION,
) -> Table:
    """Build the table of mean scores.

    Parameters
    ----------
    results : sequence of ConfigurationResults
        Comparable results, in row order.
    verdicts : mapping of ConfigurationResults to Verdict
        The output of `compute_verdicts(results)`.
    metric_names : sequence of str
        The columns of each cohort. If empty, the default metrics are shown.
    vs_paper : bool
        Whether to append the scores reported in the FENet paper.
    caption_template : str
        The start of the caption, with the placeholders `{unit}` and `{spread}`.

    Returns
    -------
    Table
    """
    metric_names, unit = metric_names or get_default_metrics(results), results[0].scoring.unit
    spread = "± standard deviation over fits"
    if has_single_test_set(results):
        spread = "(95% confidence interval)"
    opening = caption_template.format(unit=unit[0].upper() + unit[1:], spread=spread)
    table = Table(
        opening,
        build_header(["Type", "Method"]),
        text_column_count=2,
        title=format_table_title("Scores", results),
        context=describe_context(results),
    )
    results_by_row = {result.row_key: result for result in results}
    _add_name_cells(table, list(results_by_row.values()))
    metric_titles = [results[0].scoring.metrics[name].title for name in metric_names]
    for cohort_name, cohort_results in group_by_cohort(results).items():
        table.header += [(cohort_name, title) for title in (*metric_titles, "Fits")]
        cells, notes = _build_cohort_cells(cohort_results, verdicts, metric_names, vs_paper)
        for row, key in zip(table.rows, results_by_row, strict=True):
            row += cells.get(key, [MISSING_CELL] * (len(metric_names) + 1))
        table.notes += [f"{cohort_name}: {note}" for note in notes]
    footnotes = _build_footnotes(table, results, verdicts)
    if vs_paper:
        footnotes.append(REPORTED_SCORES_NOTE)
    table.notes = [*footnotes, *table.notes, *collect_warnings(results)]
    return table


def _add_name_cells(table: Table, results: Sequence[ConfigurationResults]) -> None:
    """Append one row per result to `table`, with the cells of the method's family and title."""
    previous_family = None
    for index, result in enumerate(results):
        method, family_cell = result.metadata.method, Cell()
        if method.family != previous_family:
            table.section_starts.add(index)
            family_cell, previous_family = Cell(FAMILY_LABELS[method.family]), method.family
        suffix = COVARIATES_SYMBOL if method.uses_covariates else ""
        table.rows.append([family_cell, Cell(format_title(result), suffix=suffix)])


def _build_cohort_cells(
    results: Sequence[ConfigurationResults],
    verdicts: Verdicts,
    metric_names: Sequence[str],
    vs_paper: bool,
) -> tuple[dict[RowKey, list[Cell]], list[str]]:
    """Return the cells of each row for the `results` of one cohort, and that cohort's notes."""
    chance_scores, scoring = compute_chance_scores(results), results[0].scoring
    tested = [result for result in results if result in verdicts]
    above_chance = [result for result in tested if verdicts[result].is_above_chance]
    ranks = {name: _rank_results(above_chance, name, chance_scores[name]) for name in metric_names}
    flagged_metric = scoring.primary_metric if scoring.primary_metric in ranks else metric_names[0]
    cells = {}
    for result in results:
        row = []
        for name in metric_names:
            has_verdict = name == scoring.primary_metric and result in verdicts
            suffix = _format_symbols(verdicts[result]) if has_verdict else ""
            if name == flagged_metric and is_flagged(result):
                suffix += NOT_LEARNED_SYMBOL
            reported = get_reported_score(result.identity.dataset, result.identity.method, name)
            if vs_paper and reported:
                suffix = f"({reported}) {suffix}".strip()
            row.append(Cell(_format_score(result, name), ranks[name].get(result, ""), suffix))
        cells[result.row_key] = [*row, Cell(_format_fit_count(result))]
    notes = []
    if len({len(result.fits) for result in results if result.fits}) > 1:
        notes.append("means are over different numbers of fits.")
    unranked_titles = [
        scoring.metrics[name].title
        for name in metric_names
        if scoring.metrics[name].is_ranked and not ranks[name] and not isnan(chance_scores[name])
    ]
    if above_chance and unranked_titles:
        notes.append(
            f"no row outperforms the Majority baseline in {', '.join(unranked_titles)}, so none "
            "is bold there."
        )
    elif not above_chance and any(result.identity.method != "majority" for result in tested):
        notes.append("no row is significantly above chance, so none is bold.")
    return cells, notes


def _build_footnotes(
    table: Table, results: Sequence[ConfigurationResults], verdicts: Verdicts
) -> list[str]:
    """Return the footnote of each symbol that occurs in `table`."""
    suffixes = "".join(cell.suffix for row in table.rows for cell in row)
    scoring, covariates = results[0].scoring, describe_covariates(results)
    matched_covariates = describe_covariates(results, matched=True)
    values = {
        "tests": describe_tests(verdict.difference for verdict in verdicts.values()),
        "metric": scoring.metrics[scoring.primary_metric].title,
        "covariates": f" (available: {covariates})" if covariates else "",
        "matching": matched_covariates and f" among subjects of similar {matched_covariates}",
    }
    return [
        f"{symbol} {template.format(**values)}"
        for symbol, template in FOOTNOTES.items()
        if symbol in suffixes
    ]


def _format_symbols(verdict: Verdict) -> str:
    conditions = {
        TIED_SYMBOL: verdict.is_tied,
        INCONCLUSIVE_SYMBOL: verdict.is_inconclusive,
        CONFOUNDED_SYMBOL: verdict.may_be_confounded,
        UNASSESSED_SYMBOL: verdict.lacks_matched_score,
    }
    return "".join(symbol for symbol, applies in conditions.items() if applies)


def _format_score(result: ConfigurationResults, metric_name: str) -> str:
    mean, std, _ = summarize_scores(result, metric_name)
    if isnan(mean):
        return MISSING_CELL.text
    format_value = result.scoring.metrics[metric_name].format_value
    text = format_value(mean)
    # On one test set, the standard deviation over seeds ignores the sampling of test subjects.
    if has_single_test_set([result]):
        estimate = estimate_mean(result, metric_name)
        interval = f"{format_value(estimate.low)}–{format_value(estimate.high)}"
        return text if isnan(estimate.low) else f"{text} ({interval})"
    return text if isnan(std) else f"{text} ± {format_value(std)}"


def _format_fit_count(result: ConfigurationResults) -> str:
    if result.metadata.skipped:
        return "skipped"
    if len(result.fits) < result.expected_fits:
        return f"{len(result.fits)} of {result.expected_fits}"
    return str(len(result.fits))


def _rank_results(
    results: Sequence[ConfigurationResults], metric_name: str, chance_score: float
) -> dict[ConfigurationResults, Rank]:
    """Return the best and second-best `results` that exceed `chance_score`, after rounding."""
    scores = {}
    for result in results:
        metric = result.scoring.metrics[metric_name]
        score = metric.sign * round(summarize_scores(result, metric_name).mean, metric.decimals)
        if metric.is_ranked and score > metric.sign * round(chance_score, metric.decimals):
            scores[result] = score
    rank_names: tuple[Rank, Rank] = ("best", "second")
    ranks = dict(zip(sorted(set(scores.values()), reverse=True), rank_names, strict=False))
    return {result: ranks[score] for result, score in scores.items() if score in ranks}
