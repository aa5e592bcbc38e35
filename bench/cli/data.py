"""The subcommands of `bench data`."""

from typing import Annotated

from typer import Argument, Option

import bench
from bench.core.errors import BenchError
from bench.core.signatures import Only
from bench.datasets.options import CohortOptions
from bench.reports import printing


def list_cohorts() -> None:
    """List the built-in cohorts."""
    printing.print_frame(bench.list_cohorts())


def list_atlases() -> None:
    """List the named atlases."""
    printing.print_frame(bench.list_atlases().drop(columns="terms"))


def fetch_atlas(
    name: Annotated[str, Argument(help="A named atlas, such as aal or schaefer200.")],
    source: Annotated[
        list[str] | None,
        Option("--from", help="A label image, directory, archive or URL. Repeatable."),
    ] = None,
) -> None:
    """Download or import a named atlas."""
    atlas = bench.fetch_atlas(name, source or ())
    print(f"{atlas.name}: {len(atlas.codes)} ROIs are ready.")


def fetch(
    name: Annotated[str, Argument(help="A built-in cohort.")],
    source: Annotated[
        list[str] | None, Option("--from", help="A directory, archive or URL. Repeatable.")
    ] = None,
    *,
    options: Annotated[CohortOptions, Only("pipeline", "strategy", "atlas")],
) -> None:
    """Download or import a public cohort."""
    cohort = bench.fetch(name, source or (), **options.provided_options)
    print(
        f"{cohort.name}: {cohort.count_people()} subjects ({cohort.describe_labels()}) are ready."
    )


def check(
    dataset: Annotated[
        str, Argument(help="A built-in cohort, a manifest or a derivatives directory.")
    ],
    folds: Annotated[int, Option(help="The number of cross-validation folds to check for.")] = 5,
    *,
    options: CohortOptions,
) -> None:
    """Report a cohort's counts, exclusions and problems, all at once."""
    validation = bench.check(dataset, folds, **vars(options))
    print(validation.summary)
    for frame in (validation.counts, validation.findings):
        if len(frame):
            print()
            printing.print_frame(frame.loc[:, (frame != "").any()])
    if not validation.ok:
        raise BenchError(f"Errors found: {(validation.findings['level'] == 'error').sum()}.")


COMMANDS = {
    "list": list_cohorts,
    "list-atlases": list_atlases,
    "fetch": fetch,
    "fetch-atlas": fetch_atlas,
    "check": check,
}
