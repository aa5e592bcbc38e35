"""Write the published tables, figures and per-fold scores.

Usage: python results/scripts/publish.py [RESULTS_DIRECTORY]

Each experiments/NAME.toml produces tables/NAME.md. A fit is read from the results directory or, if
it is missing there, from scores/, provided that the key of its configuration is unchanged.
"""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bench.core.logging import suppress_logging
from bench.evaluation.statistics import estimate_over_folds
from bench.evaluation.studies.base import MAIN_STUDY, Study
from bench.execution.metadata import make_metadata
from bench.execution.runner import plan_experiments
from bench.planning.experiment import read_experiments
from bench.reports import frames
from bench.reports.comparison_frames import build_comparison_frame, build_pooled_frame
from bench.reports.comparisons import (
    estimate_differences,
    restrict_to_shared_folds,
    summarize_scores,
)
from bench.reports.forest_files import save_forest_plots
from bench.reports.groups import group_by
from bench.reports.learning import compute_learning_flags
from bench.reports.markup import render_csv
from bench.reports.options import TableOptions
from bench.reports.plotting.studies import save_study_figures
from bench.reports.tables.assembly import render_tables
from bench.storage.keys import compute_configuration_key
from bench.storage.published import (
    METADATA_FILENAME,
    drop_predictions,
    load_published_results,
    serialize_metadata,
)
from bench.storage.records import ConfigurationMetadata, StoredFit
from bench.storage.selection import SelectionOptions
from bench.storage.store import (
    ConfigurationResults,
    attach_subject_tables,
    read_configuration_results,
)

ROOT_DIRECTORY = Path(__file__).resolve().parents[1]
TABLE_DIRECTORY = ROOT_DIRECTORY / "tables"
SCORE_DIRECTORY = ROOT_DIRECTORY / "scores"

PAPER_METHODS = "fenet,gca,spco,ma-gcl,cca-ssg,braingnn,braingb,gate,bragcl,a-gcl"
FENET_PLUS_SELECTION = SelectionOptions(methods="fenet-plus,tangent-lr", variant="none")
# The paired differences that docs/findings/ cites, as (page, selection, baseline method).
CLAIMS = [
    ("table2-cv", SelectionOptions(methods=PAPER_METHODS), "fenet"),
    ("table2-paper", SelectionOptions(methods=PAPER_METHODS), "fenet"),
    ("table2-cv", SelectionOptions(methods="fenet,fenet-untrained"), "fenet-untrained"),
    ("figure7-labels", SelectionOptions(methods="fenet,cca-ssg"), "cca-ssg"),
    (
        "table3-ablation",
        SelectionOptions(methods="fenet-fl,fenet-fm,fenet-fh", variant="none"),
        "fenet-fh",
    ),
    ("figure8-objective", SelectionOptions(), "fenet"),
    *(
        (page, FENET_PLUS_SELECTION, "tangent-lr")
        for page in ("table2-cv", "all-labels", "fenet-plus-apart")
    ),
    ("fenet-plus-design", SelectionOptions(), "fenet-plus"),
    ("targets", SelectionOptions(methods="fenet,fenet-untrained"), "fenet-untrained"),
    ("pretraining-on-more", SelectionOptions(), "fenet"),
    ("tuned", SelectionOptions(), "fenet"),
    ("cnp", SelectionOptions(), "fenet"),
    ("cnp", SelectionOptions(), "tangent-lr"),
]
# tuning.csv compares each configuration of these pages with its defaults in table2-cv.
TUNED_PAGES = ["tuned", "fenet-grid"]
POOLED_BASELINES, POOLED_LABEL_FRACTION = ("tangent-lr", "fenet"), 0.2

type MetadataByKey = dict[str, ConfigurationMetadata]


def plan_experiment_file(path: Path) -> dict[str, tuple[Study, MetadataByKey]]:
    """Return the configurations of the experiment file at `path`, keyed by study name."""
    plans: dict[str, tuple[Study, MetadataByKey]] = {}
    with suppress_logging():
        planned_experiments = plan_experiments(read_experiments(path, {}))
    for planned in planned_experiments:
        study = planned.experiment.study
        _, study_metadata = plans.setdefault(study.name, (study, {}))
        experiment_metadata = {
            compute_configuration_key(configuration): make_metadata(configuration, position)
            for configuration, position in planned.plan.items()
        }
        merge_metadata(study_metadata, experiment_metadata)
    return plans


def merge_metadata(destination: MetadataByKey, source: MetadataByKey) -> None:
    """Add `source` to `destination` in place. For equal keys, keep the entry with more seeds."""
    for key, metadata in source.items():
        if key not in destination or metadata.seeds > destination[key].seeds:
            destination[key] = metadata


def collect_results(
    key: str, metadata: ConfigurationMetadata, results_directory: Path
) -> ConfigurationResults:
    """Collect one configuration's fits without predictions, so that scores/ reproduces a page."""
    fits: dict[tuple[int, int], StoredFit] = {
        (fit.seed, fit.fold): fit
        for published in load_published_results()
        if published.key == key
        for fit in published.fits
    }
    stored = read_configuration_results(
        results_directory / key, metadata, requested_seeds_only=True
    )
    if stored.fits:
        attach_subject_tables([stored], results_directory, ())
    flags = compute_learning_flags(stored) if stored.fits else []
    for index, fit in enumerate(stored.fits):
        scores = {
            name: round(float(stored.scores[name][index]), 2 if metric.is_percentage else 4)
            for name, metric in stored.scoring.all_metrics.items()
        }
        fits[fit.seed, fit.fold] = drop_predictions(fit, scores, flags[index])
    requested_fits = [fits[seed, fold] for seed, fold in sorted(fits) if seed < metadata.seeds]
    return ConfigurationResults(metadata, requested_fits, [])


def describe_provenance(results: Iterable[ConfigurationResults]) -> str:
    """Name the package versions and devices that produced `results`."""
    fits = [fit for result in results for fit in result.fits]
    versions = " and ".join(sorted({fit.versions["fenet-bench"] for fit in fits}))
    devices = " and ".join(sorted({fit.device for fit in fits}))
    return f"fenet-bench {versions}, full training, on {devices}."


def write_page(
    experiment_path: Path, study: Study, results: Sequence[ConfigurationResults]
) -> None:
    """Write one Markdown page, whose title and remarks are the experiment file's first comments."""
    header_lines = experiment_path.read_text("utf-8").split("\n\n")[0].splitlines()
    title, *remarks = (line.removeprefix("# ") for line in header_lines if line.startswith("#"))
    paragraphs = [
        f"# {title}",
        f"`bench run results/experiments/{experiment_path.name}`",
        " ".join([describe_provenance(results), *remarks]),
        render_tables(results, study, TableOptions()).rstrip(),
    ]
    if study is not MAIN_STUDY:
        for path in save_study_figures(study, results, ROOT_DIRECTORY / "figures"):
            if path.suffix == ".png":
                paragraphs.append(f"![{path.stem}](../figures/{path.name})")
    page_path = TABLE_DIRECTORY / f"{experiment_path.stem}.md"
    page_path.write_text("\n\n".join(paragraphs) + "\n", "utf-8")


def write_csv(filename: str, frame: pd.DataFrame) -> None:
    """Write `frame` to `filename` in tables/."""
    (TABLE_DIRECTORY / filename).write_text(render_csv(frame), "utf-8")


def write_scores(results_by_key: dict[str, ConfigurationResults]) -> None:
    """Write one file of per-fold scores per cohort and target, and the configurations' metadata."""

    def get_file_stem(result: ConfigurationResults) -> str:
        cohort = result.metadata.cohort
        return "-".join(filter(None, [cohort.name.partition("[")[0], cohort.target.column]))

    ordered = sorted(results_by_key.values(), key=lambda result: result.identity)
    for stem, results in group_by(ordered, get_file_stem).items():
        fits = [fit for result in results for fit in result.fits]
        decimals = 2 if results[0].scoring.scale == 100 else 4
        scores = frames.build_fit_frame(results).drop(columns="error").round(decimals)
        scores = scores.assign(
            test_fold=[fit.test_fold for fit in fits],
            test_size=[fit.test_size for fit in fits],
            training_size=[fit.training_size for fit in fits],
            site=[fit.site_names[0] if fit.site_names else "" for fit in fits],
            **{
                name: np.concatenate([result.scores[name] for result in results])
                for name in results[0].scoring.diagnostic_metrics
            },
        )
        comment = f"# The scores of every published fit on {stem}, with full training.\n"
        (SCORE_DIRECTORY / f"folds-{stem}.csv").write_text(comment + render_csv(scores), "utf-8")
    metadata = {key: result.metadata for key, result in results_by_key.items()}
    (SCORE_DIRECTORY / METADATA_FILENAME).write_text(serialize_metadata(metadata), "utf-8")


def write_claims(results_by_page: dict[str, list[ConfigurationResults]]) -> None:
    """Write the paired differences that `CLAIMS` lists."""
    comparisons = []
    for page, selection, baseline in CLAIMS:
        results = [result for result in results_by_page[page] if selection.matches(result.metadata)]
        comparisons.append(build_comparison_frame(results, None, baseline).assign(page=page))
    decimals = {"difference": 3, "ci_low": 3, "ci_high": 3, "p_holm": 4}
    write_csv("claims.csv", pd.concat(comparisons).round(decimals))


def write_pooled_page(results: Sequence[ConfigurationResults]) -> None:
    """Write the comparisons over cohorts, for default settings and 20% of the labels."""
    selected = [
        result
        for result in results
        if result.identity.variant == "" and result.identity.labels == POOLED_LABEL_FRACTION
    ]
    decimals = {"difference": 3, "ci_low": 3, "ci_high": 3, "p_holm": 4}
    frames_by_baseline = [build_pooled_frame(selected, None, name) for name in POOLED_BASELINES]
    write_csv("pooled.csv", pd.concat(frames_by_baseline).round(decimals).round(4))
    baseline = POOLED_BASELINES[0]
    paragraphs = [
        "# Three disorders, pooled",
        "The results of [table2-cv](table2-cv.md) and [cnp](cnp.md) with default settings and 20% "
        "of the labels. [pooled.csv](pooled.csv) has the differences.",
        render_tables(selected, MAIN_STUDY, TableOptions(against=baseline)).rstrip(),
        *(
            f"![{path.stem}](../figures/{path.name})"
            for path in save_forest_plots(selected, ROOT_DIRECTORY / "figures", baseline)
            if path.suffix == ".png"
        ),
    ]
    (TABLE_DIRECTORY / "pooled.md").write_text("\n\n".join(paragraphs) + "\n", "utf-8")


def write_borrowing_summary(results: Sequence[ConfigurationResults]) -> None:
    """Write the mean AUCs of ABIDE's sites and their differences, with sites as the units."""
    aucs = pd.DataFrame(
        result.identity._asdict() | {"auc": summarize_scores(result, "auc").mean}
        for result in results
        if result.identity.dataset.startswith("abide")
    )
    rows = []
    for label_fraction, group in aucs.groupby("labels"):
        by_site = group.pivot(index="dataset", columns="variant", values="auc")
        for variant in by_site.filter(like="borrow="):
            source = variant.removeprefix("borrow=")
            target_only, transfer = by_site[""], by_site[variant]
            source_only = by_site[f"source-only={source}"]
            quantities = {
                "alone": target_only,
                "borrowing": transfer,
                "source only": source_only,
                "borrowing - alone": transfer - target_only,
                "source only - alone": source_only - target_only,
                "borrowing - source only": transfer - source_only,
            }
            for name, values in quantities.items():
                estimate = estimate_over_folds(values.to_numpy(), len(values))
                interval = (estimate.mean, estimate.low, estimate.high)
                rows.append((label_fraction, name, *interval, estimate.unit_count, source))
    frame = pd.DataFrame(
        rows, columns=["labels", "auc", "mean", "ci_low", "ci_high", "sites", "source"]
    )
    write_csv("borrowing.csv", frame.round(2))


def write_tuning_gains(
    tuned: Sequence[ConfigurationResults], untuned: Sequence[ConfigurationResults]
) -> None:
    """Write the paired AUC gain of `tuned` over `untuned`. Each cohort is one family of tests."""
    untuned_by_identity = {result.identity: result for result in untuned}
    rows = []
    for family in group_by(tuned, lambda result: result.identity.dataset).values():
        baselines = [untuned_by_identity[result.identity._replace(variant="")] for result in family]
        pairs = list(map(restrict_to_shared_folds, family, baselines, strict=True))
        for (result, baseline), gain in zip(pairs, estimate_differences(pairs, "auc"), strict=True):
            scores = {
                "default_auc": summarize_scores(baseline, "auc").mean,
                "tuned_auc": summarize_scores(result, "auc").mean,
                "difference": gain.mean,
                "ci_low": gain.low,
                "ci_high": gain.high,
                "p_holm": gain.p_value,
                "units": gain.unit_count,
            }
            rows.append(result.identity._asdict() | scores)
    write_csv("tuning.csv", pd.DataFrame(rows).round(3))


def write_tuning_choices(tuned: Sequence[ConfigurationResults]) -> None:
    """Write the hyperparameters selected in each fold.

    scores/ does not hold them, so fits that were read from there keep their existing rows.
    """
    filename, choices = "tuning-choices.csv", []
    for result in tuned:
        if all(fit.search for fit in result.fits):
            choices.append(frames.build_search_frame([result]).round({"inner_auc": 2}))
        else:
            existing = pd.read_csv(TABLE_DIRECTORY / filename, dtype={"value": str})
            is_match = (existing[frames.IDENTITY_COLUMNS] == list(result.identity)).all(axis=1)
            choices.append(existing[is_match])
    write_csv(filename, pd.concat(frame.astype({"value": str}) for frame in choices))


def main(results_directory: Path) -> None:
    """Rewrite tables/, figures/ and scores/, with any new fits in `results_directory`."""
    experiment_paths = sorted(ROOT_DIRECTORY.glob("experiments/*.toml"))
    plans_by_path = {path: plan_experiment_file(path) for path in experiment_paths}
    all_metadata: MetadataByKey = {}
    for plans in plans_by_path.values():
        for _, study_metadata in plans.values():
            merge_metadata(all_metadata, study_metadata)
    results_by_key = {}
    for key, metadata in all_metadata.items():
        result = collect_results(key, metadata, results_directory)
        fit_count, expected_count = len(result.fits), result.expected_fits
        if fit_count < max(expected_count, 1):
            print(f"Omitted, with {fit_count} of {expected_count} fits:", *result.identity)
        else:
            results_by_key[key] = result
    results_by_page = {}
    for path, plans in plans_by_path.items():
        # Plain runs in the file of a study only add seeds to its configurations.
        study, study_metadata = list(plans.values())[-1]
        results_by_page[path.stem] = [
            replace(result, metadata=replace(result.metadata, place=metadata.place))
            for key, metadata in study_metadata.items()
            if (result := results_by_key.get(key))
        ]
        if results_by_page[path.stem]:
            write_page(path, study, results_by_page[path.stem])
    write_claims(results_by_page)
    write_pooled_page([*results_by_page["table2-cv"], *results_by_page["cnp"]])
    write_borrowing_summary(results_by_page["borrowing"])
    tuned = [result for page in TUNED_PAGES for result in results_by_page[page]]
    write_tuning_gains(tuned, results_by_page["table2-cv"])
    write_tuning_choices(tuned)
    write_scores(results_by_key)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT_DIRECTORY / "runs")
