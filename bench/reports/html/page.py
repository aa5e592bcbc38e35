"""`bench report`: a results directory as one self-contained HTML page, with figures as PDF."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import jinja2

from bench.core.errors import BenchError
from bench.core.files import write_atomic
from bench.core.options import format_option
from bench.evaluation.studies.base import MAIN_STUDY
from bench.evaluation.studies.registry import get_study
from bench.reports.captions import list_cohort_summaries
from bench.reports.groups import group_comparable, validate_method_name
from bench.reports.html.content import Chapter, ModelFigures, Section
from bench.reports.html.figures import FigureCollection
from bench.reports.html.result_sections import ResultGroup, build_study_sections
from bench.reports.markup import Cell, Table, build_header
from bench.reports.options import TableOptions
from bench.reports.plotting.exclusions import plot_exclusion_flowchart
from bench.reports.plotting.style import use_style
from bench.reports.tables.demographics import build_demographics_table
from bench.storage.paths import make_safe_filename
from bench.storage.records import CohortSummary
from bench.storage.store import ConfigurationResults, list_stored_studies, read_results

type ResultsByStudy = Mapping[str, Sequence[ConfigurationResults]]


def read_all_studies(results_directory: Path) -> ResultsByStudy:
    """Read the results of each study in `results_directory`. Raise `BenchError` if it has none."""
    study_names = list_stored_studies(results_directory) or [MAIN_STUDY.name]
    return {name: read_results(results_directory, name) for name in study_names}


def validate_options(
    results_by_study: ResultsByStudy, against: str | None, shared_ids: str | None
) -> TableOptions:
    """Return the options of the comparison. Raise `BenchError` if no run has fits of `against`."""
    fitted = [result for result in results_by_study.get(MAIN_STUDY.name, []) if result.fits]
    if against and not fitted:
        raise BenchError(
            f"{format_option('against')} applies to the fits of `run`, and there are none."
        )
    return TableOptions(against=validate_method_name(fitted, against), shared_ids=shared_ids)


def write_report(
    results_by_study: ResultsByStudy,
    output_path: Path,
    options: TableOptions,
    model: ModelFigures | None = None,
) -> None:
    """Write the HTML report.

    Parameters
    ----------
    results_by_study : mapping of str to sequence of ConfigurationResults
        The output of `read_all_studies`.
    output_path : Path
        The page, `NAME.html`. The PDF figures go to the sibling directory `NAME-figures`.
    options : TableOptions
        The output of `validate_options`.
    model : ModelFigures, optional
        The content of the chapter on a trained model.
    """
    all_results = [result for results in results_by_study.values() for result in results]
    collection = FigureCollection()
    figure_directory = output_path.parent / f"{output_path.stem}-figures"
    with use_style():
        model_section = _build_model_section(model, collection) if model else None
        chapters = _build_chapters(results_by_study, collection, options, model_section)
    versions = {
        (fit.device, ", ".join(f"{name} {version}" for name, version in fit.versions.items()))
        for result in all_results
        for fit in result.fits
    }
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    html = environment.get_template("page.html.jinja").render(
        chapters=chapters,
        figure_directory=figure_directory.name,
        versions=sorted(versions),
        experiments=sorted({result.metadata.experiment for result in all_results} - {""}),
    )
    write_atomic(output_path, html)
    collection.save_pdfs(figure_directory)


def _build_chapters(
    results_by_study: ResultsByStudy,
    collection: FigureCollection,
    options: TableOptions,
    model_section: Section | None,
) -> list[Chapter]:
    main_results = results_by_study.get(MAIN_STUDY.name, [])
    groups = [ResultGroup(results, collection) for results in group_comparable(main_results)]
    studies = {name: item for name, item in results_by_study.items() if name != MAIN_STUDY.name}
    cohorts = list_cohort_summaries([x for results in results_by_study.values() for x in results])
    summaries = [group.build_summary_section() for group in groups] or [
        section for name, results in studies.items() for section in _summarize_study(name, results)
    ]
    cohorts_with_losses = set[str]()
    sections_by_title: dict[str, Sequence[Section | None]] = {
        "Summary": summaries,
        "Scores": [group.build_score_section(options.shared_ids) for group in groups],
        "Comparison of methods": [group.build_comparison_section(options) for group in groups],
        "Participants": [_build_cohort_section(cohort, collection) for cohort in cohorts],
        "Diagnostic accuracy": [group.build_accuracy_section() for group in groups],
        "Trained model": [model_section],
        "Methods": [group.build_methods_section() for group in groups],
        "Further results": [group.build_detail_section(cohorts_with_losses) for group in groups],
    }
    for name, results in studies.items():
        sections_by_title[f"Study: {name}"] = build_study_sections(
            get_study(name), results, collection
        )
    redundant_title = groups[0].title if len(groups) == 1 else None
    return [
        Chapter(
            title, [replace(x, title="") if x.title == redundant_title else x for x in sections]
        )
        for title, optional_sections in sections_by_title.items()
        if (sections := list(filter(None, optional_sections)))
    ]


def _summarize_study(name: str, results: Sequence[ConfigurationResults]) -> list[Section]:
    """Summarize the results of a study at its largest label fraction."""
    fraction = max(result.metadata.label_share for result in results)
    selected = [result for result in results if result.metadata.label_share == fraction]
    groups = (ResultGroup(group, FigureCollection()) for group in group_comparable(selected))
    return [
        replace(group.build_summary_section(), title=f"The {name} study. {group.title}")
        for group in groups
    ]


def _build_model_section(model: ModelFigures, collection: FigureCollection) -> Section:
    figures = [
        collection.add_figure(figure, caption, make_safe_filename("model", stem))
        for stem, (figure, caption) in model.figures.items()
    ]
    return Section(paragraphs=model.paragraphs, main_figures=figures)


def _build_cohort_section(cohort: CohortSummary, collection: FigureCollection) -> Section:
    shape = f"{cohort.points} time points" if cohort.points else "connectivity matrices"
    description = (
        f"{cohort.people} subjects ({cohort.composition or f'{cohort.patients} patients'}); "
        f"{cohort.scans} scans; {cohort.rois} ROIs; {shape}; {len(cohort.excluded)} excluded."
    )
    section = Section(cohort.name, [description], tables=[build_demographics_table(cohort)])
    if cohort.excluded:
        caption = f"{cohort.name}: flowchart of exclusions."
        stem = make_safe_filename(cohort.name, "exclusions")
        section.figures = [collection.add_figure(plot_exclusion_flowchart(cohort), caption, stem)]
        section.collapsed_tables = {"Exclusions by reason": [_build_exclusion_table(cohort)]}
    return section


def _build_exclusion_table(cohort: CohortSummary) -> Table:
    subjects_by_reason = defaultdict(list)
    for subject, reason in cohort.excluded:
        subjects_by_reason[reason].append(subject)
    rows = [
        [Cell(reason), Cell(str(len(subjects))), Cell(", ".join(subjects))]
        for reason, subjects in sorted(subjects_by_reason.items())
    ]
    header = build_header(["Reason", "Scans", "Subjects"])
    return Table(f"{cohort.name}: excluded scans.", header, rows, text_column_count=3)
