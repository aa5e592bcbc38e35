"""The report's sections on one group of comparable results, and on one study."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from matplotlib.figure import Figure

from bench.evaluation.studies.base import Study
from bench.reports.captions import collect_warnings, format_percentage
from bench.reports.groups import group_by_cohort, group_comparable
from bench.reports.html.content import Section, remove_notes
from bench.reports.html.figures import EmbeddedFigure, FigureCollection
from bench.reports.html.methods_paragraph import build_methods_paragraph, build_settings_table
from bench.reports.html.summary import build_summary
from bench.reports.markup import Table
from bench.reports.options import TableOptions
from bench.reports.plotting.forest import plot_difference_forest, plot_score_forest
from bench.reports.plotting.predictions import plot_predictions, select_with_predictions
from bench.reports.plotting.scores import (
    plot_loss_curves,
    plot_pairwise_differences,
    plot_score_by_runtime,
)
from bench.reports.plotting.studies import plot_null_distributions, plot_study
from bench.reports.pooling import build_forest_data, select_baseline_method, select_disjoint_cohorts
from bench.reports.tables.added_value import build_added_value_table
from bench.reports.tables.assembly import (
    build_inference_tables,
    build_supplementary_tables,
    build_tables,
)
from bench.reports.tables.confusion import build_confusion_table
from bench.reports.tables.diagnostic_accuracy import build_diagnostic_accuracy_table
from bench.reports.tables.grids import build_site_tables, get_headline_metrics
from bench.reports.tables.pooled import build_mean_rank_table
from bench.reports.tables.scores import build_score_table, get_default_metrics
from bench.reports.verdicts import Verdicts, compute_verdicts
from bench.storage.paths import make_safe_filename
from bench.storage.store import ConfigurationResults

FIGURE_CAPTIONS = {
    "scores": "each method's mean score on held-out subjects. The gray line is chance.",
    "roc": "ROC curves, averaged over fits. The diagonal is chance.",
    "calibration": "calibration of the test predictions of all fits, in quantile bins. The "
    "diagonal is perfect calibration.",
    "confusion": "confusion matrices, summed over folds and averaged over seeds.",
    "predicted": "predicted against observed values, one point per subject, for the first seed. "
    "The line is perfect prediction.",
    "time": "score against compute time, on {devices}. The line is the Majority baseline.",
    "differences": "paired differences. A dot marks p < 0.05, Holm-adjusted over all pairs.",
    "null": "null distributions under permuted labels. The line is the observed score.",
    "losses": "loss by epoch, as the mean and range over fits. Each loss axis includes zero.",
}


@dataclass
class ResultGroup:
    """Comparable results, with a method to build each of their sections."""

    results: Sequence[ConfigurationResults]
    collection: FigureCollection

    @cached_property
    def verdicts(self) -> Verdicts:
        """The significance tests of `results`."""
        return compute_verdicts(self.results)

    @cached_property
    def conditions(self) -> list[str]:
        """The properties that distinguish this group from others."""
        metadata = self.results[0].metadata
        conditions = [metadata.protocol, f"{format_percentage(metadata.label_share)} of labels"]
        if metadata.variant.shuffled:
            conditions.append("shuffled")
        targets = {result.metadata.cohort.target.column for result in self.results}
        if "" not in targets:
            conditions.append(f"predicting {', '.join(sorted(targets))}")
        return conditions

    @property
    def title(self) -> str:
        """The title of this group's sections."""
        return f"Protocol {', '.join(self.conditions)}"

    @cached_property
    def _fitted_by_cohort(self) -> dict[str, list[ConfigurationResults]]:
        return group_by_cohort(result for result in self.results if result.fits)

    @cached_property
    def _cohort_verdicts(self) -> list[Verdicts]:
        return [
            {result: self.verdicts[result] for result in results}
            for results in group_by_cohort(self.verdicts).values()
        ]

    def build_summary_section(self) -> Section:
        """State the result for each cohort."""
        paragraphs = list(map(build_summary, self._cohort_verdicts))
        return Section(self.title, paragraphs or ["No fit has a score."])

    def build_score_section(self, shared_ids: str | None) -> Section:
        """Show the scores with their intervals, and the threats to their validity."""
        figures = [
            self._embed_figure("scores", plot_score_forest(verdicts), list(verdicts))
            for verdicts in self._cohort_verdicts
        ]
        tables = [
            *build_inference_tables(self.results, self.verdicts),
            *build_supplementary_tables(self.results, shared_ids),
        ]
        return Section(
            self.title,
            main_figures=figures,
            tables=remove_notes(tables, collect_warnings(self.results)),
            warnings=_list_warnings(self.results),
        )

    def build_comparison_section(self, options: TableOptions) -> Section | None:
        """Compare each method with `options.against` or, if the group lacks it, the default."""
        fitted, against, shared_ids = list(self.verdicts), options.against or "", options.shared_ids
        if not fitted:
            return None
        if against not in {result.identity.method for result in fitted}:
            against = select_baseline_method(fitted, shared_ids)
        if not (data := build_forest_data(fitted, against, shared_ids)):
            return None
        cohort_names = data.frame.loc[~data.frame["is_pooled"], "dataset"].unique()
        caption = (
            f"{', '.join(cohort_names)}: paired differences from {data.baseline_title}, with "
            "unadjusted confidence intervals. Methods to the right of the line scored higher."
        )
        if data.frame["is_pooled"].any():
            caption += (
                " Each number is the pooled difference, or that of the method's only cohort. An "
                "arrowhead marks an interval that exceeds the axis."
            )
        stem = make_safe_filename(*self.conditions, "against", against)
        figure = self.collection.add_figure(plot_difference_forest(*data), caption, stem)
        omissions = select_disjoint_cohorts(fitted, shared_ids).notes
        tables = remove_notes([build_mean_rank_table(fitted, against, shared_ids)], omissions)
        return Section(self.title, main_figures=[figure], tables=tables, warnings=omissions)

    def build_accuracy_section(self) -> Section | None:
        """Tabulate sensitivity, specificity and predictive values, for a binary target."""
        results = select_with_predictions(self.results)
        results = [result for result in results if result.identity.method != "majority"]
        if not results or not results[0].metadata.cohort.is_binary:
            return None
        tables = map(build_diagnostic_accuracy_table, group_by_cohort(results).values())
        return Section(self.title, tables=list(tables))

    def build_methods_section(self) -> Section:
        """Describe the data, the models, the protocol and the tests."""
        return _build_methods_section(self.title, self.results, self.verdicts)

    def build_detail_section(self, cohorts_with_losses: set[str]) -> Section:
        """Show all other tables and figures.

        Loss curves hardly differ between protocols, so they are plotted only for cohorts that are
        not yet in `cohorts_with_losses`, which is updated in place.
        """
        scoring, warnings = self.results[0].scoring, collect_warnings(self.results)
        cohorts = group_by_cohort(self.results).values()
        score_tables = [build_score_table(results, self.verdicts) for results in cohorts]
        further_tables = [
            build_score_table(results, self.verdicts, names)
            for results in cohorts
            if (names := [x for x in scoring.metrics if x not in get_default_metrics(results)])
        ]
        classified = select_with_predictions(self.results) if scoring.target.class_names else []
        tables_by_title: dict[str, Iterable[Table | None]] = {
            "Added value of imaging over covariates": [build_added_value_table(self.results)],
            "Further metrics": further_tables,
            "Confusion matrices": map(build_confusion_table, group_by_cohort(classified).values()),
            "Scores by site": build_site_tables(self.results),
        }
        section = Section(self.title, tables=remove_notes(score_tables, warnings))
        for title, tables in tables_by_title.items():
            if remaining_tables := remove_notes(tables, warnings):
                section.collapsed_tables[title] = remaining_tables
        for cohort_name, fitted in self._fitted_by_cohort.items():
            figures = list(_plot_cohort_figures(fitted))
            if cohort_name not in cohorts_with_losses and (losses := plot_loss_curves(fitted)):
                cohorts_with_losses.add(cohort_name)
                figures += [("losses", figure) for figure in losses]
            section.figures += [self._embed_figure(*item, fitted) for item in figures]
        return section

    def _embed_figure(
        self, figure_type: str, figure: Figure, results: Sequence[ConfigurationResults]
    ) -> EmbeddedFigure:
        cohort_name = results[0].metadata.cohort.name
        devices = " and ".join(sorted({fit.device for result in results for fit in result.fits}))
        caption = f"{cohort_name}: {FIGURE_CAPTIONS[figure_type].format(devices=devices)}"
        stem = make_safe_filename(cohort_name, *self.conditions, figure_type)
        return self.collection.add_figure(figure, caption, stem)


def _plot_cohort_figures(results: Sequence[ConfigurationResults]) -> Iterator[tuple[str, Figure]]:
    """Yield each figure of one cohort's `results`, with its key in `FIGURE_CAPTIONS`."""
    if with_predictions := select_with_predictions(results):
        yield from plot_predictions(with_predictions)
    if len(results) > 1:
        yield "time", plot_score_by_runtime(results, get_headline_metrics(results)[1])
    if len(results) > 2:  # the comparison's forest plot shows a single pair
        yield "differences", plot_pairwise_differences(results)
    if with_null_scores := [result for result in results if result.null_scores]:
        yield "null", plot_null_distributions(with_null_scores)


def _list_warnings(results: Sequence[ConfigurationResults]) -> list[str]:
    """Return the warnings, without the notes on source cohorts that the methods paragraph has."""
    described = {note for result in results if result.fits for note in result.metadata.notes}
    return [note for note in dict.fromkeys(collect_warnings(results)) if note not in described]


def _build_methods_section(
    title: str, results: Sequence[ConfigurationResults], verdicts: Verdicts
) -> Section:
    table = build_settings_table(results)
    return Section(
        title,
        build_methods_paragraph(results, verdicts).splitlines(),
        collapsed_tables={"Settings": [table]} if table else {},
    )


def build_study_sections(
    study: Study, results: Sequence[ConfigurationResults], collection: FigureCollection
) -> list[Section]:
    """Build the results and the methods paragraph of each table of `study`."""
    sections = []
    for group in group_comparable(results, bool(study.label_fractions)):
        figures = [
            collection.add_figure(figure, f"The {study.name} study, {figure.get_suptitle()}.", stem)
            for stem, figure in plot_study(study, group)
        ]
        tables = remove_notes(build_tables(group, study, TableOptions()), collect_warnings(group))
        warnings = _list_warnings(group)
        sections.append(Section(main_figures=figures, tables=tables, warnings=warnings))
        sections.append(_build_methods_section("Methods", group, {}))
    return sections
