# Written by docs/make_reference.py, so that editors see every option as a parameter.

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike
from pandas import DataFrame

from bench.datasets.checks import Check
from bench.api.cohorts import list_cohorts as list_cohorts
from bench.api.estimator import FENetClassifier as FENetClassifier
from bench.api.estimator import FENetRegressor as FENetRegressor
from bench.api.methods import check_method as check_method
from bench.api.methods import describe_methods as describe_methods
from bench.api.methods import list_methods as list_methods
from bench.core.errors import BenchError as BenchError
from bench.core.warnings import BenchWarning as BenchWarning
from bench.core.warnings import ConfoundWarning as ConfoundWarning
from bench.core.warnings import DataQualityWarning as DataQualityWarning
from bench.core.warnings import DistributionShiftWarning as DistributionShiftWarning
from bench.core.warnings import LeakageWarning as LeakageWarning
from bench.datasets.cohort import Cohort as Cohort
from bench.datasets.scans import Labelled as Labelled
from bench.datasets.scans import Scans as Scans
from bench.methods.adapters import EncoderMethod as EncoderMethod
from bench.methods.adapters import GeometricMethod as GeometricMethod
from bench.methods.adapters import SklearnMethod as SklearnMethod
from bench.methods.base import Method as Method
from bench.methods.base import setting as setting
from bench.storage.models import Model as Model

def check(
    dataset: str | Path | DataFrame | Cohort,
    folds: int = 5,
    *,
    target: str | None = None,
    classes: str | int | Sequence[str | int] | None = None,
    positive: str | int | Sequence[str | int] | None = None,
    negative: str | int | Sequence[str | int] | None = None,
    column: Sequence[str] | Mapping[str, str] = (),
    sheet: str | None = None,
    files: str | Path | None = None,
    stack_order: str | None = None,
    runs: str | None = None,
    similar_ids: str | None = None,
    assume_equal_processing: bool = False,
    keep_unlabelled: bool = False,
    orientation: str | None = None,
    matrices: str | None = None,
    atlas: str | None = None,
    atlas_labels: str | Path | None = None,
    tr: float | None = None,
    participants: str | Path | None = None,
    task: str | None = None,
    space: str | None = None,
    entity: str | Sequence[str] | Mapping[str, Any] = (),
    denoise: str | None = None,
    where: str | Sequence[str] | Mapping[str, Any] = (),
    only_rois: str | Sequence[str] | None = None,
    length: int | None = None,
    pad: bool = False,
    max_motion: float | None = None,
    exclude_failed_qc: bool = False,
    only_sites: str | Sequence[str] | None = None,
    exclude_sites: str | Sequence[str] | None = None,
    skip_unreadable: bool = False,
    pipeline: str | None = None,
    strategy: str | None = None,
    quiet: bool = False,
) -> Check:
    """Find everything that is wrong with a cohort, without stopping at the first problem.

    Parameters
    ----------
    dataset : str, Path, DataFrame or Cohort
        A built-in cohort's name, a manifest, or a loaded cohort.
    folds : int
        The number of folds that each class must be large enough for.
    target : str | None
        A column to predict, in place of the diagnosis.
    classes : str | int | Sequence[str | int] | None
        The classes, between commas; of two, the positive is last. none: a score.
    positive : str | int | Sequence[str | int] | None
        The labels of patients, between commas. Not needed for 0 and 1.
    negative : str | int | Sequence[str | int] | None
        The labels of controls, among more than two.
    column : Sequence[str] | Mapping[str, str]
        Which column plays a role, as in label=DX or site=none. Repeatable.
    sheet : str | None
        Which sheet of a workbook is the manifest.
    files : str | Path | None
        Each row's files, as in 'series/{subject}_*.tsv', or one file of all scans.
    stack_order : str | None
        table or id: whether a stack is in the order of the rows, or sorted by ID.
    runs : str | None
        join (the default) or separate: a person's runs of one session.
    similar_ids : str | None
        same or different: whether IDs that differ only by a suffix, such as P01_pre and P01_post,
        are one person.
    assume_equal_processing : bool
        Continue although the classes' scans look differently processed.
    keep_unlabelled : bool
        Keep rows without a label, to pre-train on.
    orientation : str | None
        time-by-roi or roi-by-time.
    matrices : str | None
        pearson, fisher-z, covariance, partial or precision, where matrices do not show it.
    atlas : str | None
        A label image; for abide-pcp, an atlas's name.
    atlas_labels : str | Path | None
        A table of ROI codes and names.
    tr : float | None
        The TR in seconds, where the manifest has none.
    participants : str | Path | None
        The table that has the labels.
    task : str | None
        Which task to read, as in rest.
    space : str | None
        Which output space to read.
    entity : str | Sequence[str] | Mapping[str, Any]
        Which files to read by another part of their names, as in acq=mb. Repeatable.
    denoise : str | None
        For fMRIPrep: one of nilearn's strategies.
    where : str | Sequence[str] | Mapping[str, Any]
        Keep the rows with COLUMN=VALUE, as in visit=baseline. Repeatable.
    only_rois : str | Sequence[str] | None
        Keep these ROIs, counted from 1, as in 1-116 or 1-90,109.
    length : int | None
        Time points to keep. Excludes shorter scans.
    pad : bool
        Pad short scans instead. Padding can reveal the site.
    max_motion : float | None
        Exclude scans with more head motion (mm).
    exclude_failed_qc : bool
        Exclude scans whose qc column says so.
    only_sites : str | Sequence[str] | None
        Keep only these sites, between commas.
    exclude_sites : str | Sequence[str] | None
        Exclude these sites.
    skip_unreadable : bool
        Exclude scans that cannot be read.
    pipeline : str | None
        cpac (the default), ccs, dparsf or niak.
    strategy : str | None
        filt_noglobal (the default), filt_global, nofilt_noglobal or nofilt_global.
    quiet : bool
        Show no messages and no progress.

    Returns
    -------
    Check
        With `summary` (text), `counts` and `findings` (DataFrames), and `ok`.
    """

def chosen_settings(
    results: Path | str = 'results/runs',
    study: str | None = None,
    *,
    dataset: str | Sequence[str] | Path | None = None,
    protocol: str | Sequence[str] | None = None,
    labels: float | None = None,
    methods: str | Sequence[str] | None = None,
    variant: str | Sequence[str] | None = None,
    superseded: bool = False,
    with_published: bool = False,
    quiet: bool = False,
) -> DataFrame:
    """What each fold's search chose.

    Parameters
    ----------
    results : str or Path
        The folder of stored fits.
    study : str, optional
        Only this study, or `main` for the rows of `run`.
    dataset : str | Sequence[str] | Path | None
        Only these cohorts, by name or path.
    protocol : str | Sequence[str] | None
        Only these protocols.
    labels : float | None
        Only this share of labels.
    methods : str | Sequence[str] | None
        Only these methods, by name.
    variant : str | Sequence[str] | None
        Only these variants, such as quick; none is the defaults.
    superseded : bool
        Also the rows of cohorts and methods that were edited since.
    with_published : bool
        Add the published rows that have the same cohort, labels and folds.
    quiet : bool
        Show no messages and no progress.

    Returns
    -------
    DataFrame
        A line for each fit and `setting`: its `value`, and the choice's `inner_auc` in percent,
        from inside the training fold.
    """

def compare(
    results: Path | str = 'results/runs',
    metric: str | None = None,
    against: str | None = None,
    *,
    study: str | None = 'main',
    dataset: str | Sequence[str] | Path | None = None,
    protocol: str | Sequence[str] | None = None,
    labels: float | None = None,
    methods: str | Sequence[str] | None = None,
    variant: str | Sequence[str] | None = None,
    superseded: bool = False,
    with_published: bool = False,
    quiet: bool = False,
) -> DataFrame:
    """Paired differences between rows that have the same folds.

    Parameters
    ----------
    results : str or Path
        The folder of stored fits.
    metric : str, optional
        The score to compare. By default AUC, macro AUC or r, as the target has it.
    against : str, optional
        One method to compare every other with. By default all pairs are compared.
    study : str
        A study's name, or `main` for the rows of `run`.
    dataset : str | Sequence[str] | Path | None
        Only these cohorts, by name or path.
    protocol : str | Sequence[str] | None
        Only these protocols.
    labels : float | None
        Only this share of labels.
    methods : str | Sequence[str] | None
        Only these methods, by name.
    variant : str | Sequence[str] | None
        Only these variants, such as quick; none is the defaults.
    superseded : bool
        Also the rows of cohorts and methods that were edited since.
    with_published : bool
        Add the published rows that have the same cohort, labels and folds.
    quiet : bool
        Show no messages and no progress.

    Returns
    -------
    DataFrame
        A line for each pair: the `difference` and its 95% interval in points, and `p_holm`,
        which is adjusted within each cohort, protocol and share of labels. `test` names the
        test, and `units` counts its families, folds or sites.
    """

def explain(
    model: Model | Path | str,
    out: Path | str,
    *,
    method: str | type[Method] | Method | None = None,
    atlas: str | None = None,
    atlas_labels: str | Path | None = None,
    quiet: bool = False,
) -> DataFrame:
    """Write the ROIs, connections and frequency bands that a model relies on.

    Parameters
    ----------
    model : Model, str or Path
        A model, or its folder.
    out : str or Path
        The folder to write tables and figures into.
    method : str or Method, optional
        For a stored model of your own method: its `FILE.py:Class`, or the class.
    atlas : str | None
        A label image; for abide-pcp, an atlas's name.
    atlas_labels : str | Path | None
        A table of ROI codes and names.
    quiet : bool
        Show no messages and no progress.

    Returns
    -------
    DataFrame
        Each `roi` with its `importance`, the largest first. They add up to 1.
    """

def export(
    results: Path | str = 'results/runs',
    study: str | None = None,
    *,
    per_scan: bool = False,
    dataset: str | Sequence[str] | Path | None = None,
    protocol: str | Sequence[str] | None = None,
    labels: float | None = None,
    methods: str | Sequence[str] | None = None,
    variant: str | Sequence[str] | None = None,
    superseded: bool = False,
    with_published: bool = False,
    quiet: bool = False,
) -> DataFrame:
    """Every test prediction.

    Parameters
    ----------
    results : str or Path
        The folder of stored fits.
    study : str, optional
        Only this study, or `main` for the rows of `run`.
    per_scan : bool
        Give a line for each scan, in place of the mean over a person's scans.
    dataset : str | Sequence[str] | Path | None
        Only these cohorts, by name or path.
    protocol : str | Sequence[str] | None
        Only these protocols.
    labels : float | None
        Only this share of labels.
    methods : str | Sequence[str] | None
        Only these methods, by name.
    variant : str | Sequence[str] | None
        Only these variants, such as quick; none is the defaults.
    superseded : bool
        Also the rows of cohorts and methods that were edited since.
    with_published : bool
        Add the published rows that have the same cohort, labels and folds.
    quiet : bool
        Show no messages and no progress.

    Returns
    -------
    DataFrame
        A line for each fit and tested person: the `subject`, `label` and `probability`, and the
        `scans` that went in. A target that changes has a line for each `session`.
    """

def fetch(
    name: str,
    source: str | Path | Sequence[str | Path] = (),
    *,
    atlas: str | None = None,
    pipeline: str | None = None,
    strategy: str | None = None,
    quiet: bool = False,
) -> Cohort:
    """Download or import a public cohort, and keep it for later runs.

    Parameters
    ----------
    name : str
        A built-in cohort.
    source : str, Path, or a list of them
        Folders, archives or URLs to take it from. By default its public address.
    atlas : str | None
        A label image; for abide-pcp, an atlas's name.
    pipeline : str | None
        cpac (the default), ccs, dparsf or niak.
    strategy : str | None
        filt_noglobal (the default), filt_global, nofilt_noglobal or nofilt_global.
    quiet : bool
        Show no messages and no progress.

    Returns
    -------
    Cohort
    """

def fit(
    method: str | type[Method] | Method,
    dataset: str | Path | DataFrame | Cohort,
    out: Path | str | None = None,
    *,
    seed: int = 0,
    pretrain_only: bool = False,
    quick: bool = False,
    settings: Sequence[str] | Mapping[str, Any] = (),
    adjust: str | Sequence[str] | None = None,
    harmonise: str | None = None,
    device: str = 'auto',
    borrow: str | Path | DataFrame | Cohort | Sequence[Any] | None = None,
    pretrain_on: str | Path | DataFrame | Cohort | Sequence[Any] | None = None,
    start_from: str | Path | None = None,
    shared_ids: str | None = None,
    target: str | None = None,
    classes: str | int | Sequence[str | int] | None = None,
    positive: str | int | Sequence[str | int] | None = None,
    negative: str | int | Sequence[str | int] | None = None,
    column: Sequence[str] | Mapping[str, str] = (),
    sheet: str | None = None,
    files: str | Path | None = None,
    stack_order: str | None = None,
    runs: str | None = None,
    similar_ids: str | None = None,
    assume_equal_processing: bool = False,
    keep_unlabelled: bool = False,
    orientation: str | None = None,
    matrices: str | None = None,
    atlas: str | None = None,
    atlas_labels: str | Path | None = None,
    tr: float | None = None,
    participants: str | Path | None = None,
    task: str | None = None,
    space: str | None = None,
    entity: str | Sequence[str] | Mapping[str, Any] = (),
    denoise: str | None = None,
    where: str | Sequence[str] | Mapping[str, Any] = (),
    only_rois: str | Sequence[str] | None = None,
    length: int | None = None,
    pad: bool = False,
    max_motion: float | None = None,
    exclude_failed_qc: bool = False,
    only_sites: str | Sequence[str] | None = None,
    exclude_sites: str | Sequence[str] | None = None,
    skip_unreadable: bool = False,
    pipeline: str | None = None,
    strategy: str | None = None,
    quiet: bool = False,
) -> Model:
    """Train on every scan of a cohort, with all its labels.

    Parameters
    ----------
    method : str or Method
        A name, `FILE.py:Class`, a class or an instance.
    dataset : str, Path, DataFrame or Cohort
        A built-in cohort's name, a manifest, or a loaded cohort.
    out : str or Path, optional
        A folder to store the model in.
    seed : int
        Of the first weights, and of all else that is drawn in training.
    pretrain_only : bool
        Read no labels, and store an encoder without a classifier, for `start_from`.
    quick : bool
        A trial run: a tenth of each training length.
    settings : Sequence[str] | Mapping[str, Any]
        METHOD.NAME=VALUE, or NAME=VALUE for every method that has the setting. Repeatable.
    adjust : str | Sequence[str] | None
        Columns to regress out inside each fold, such as age,sex,motion,site.
    harmonise : str | None
        A column, such as site, to harmonise by ComBat inside each fold.
    device : str
        auto, cpu, cuda or cuda:N.
    borrow : str | Path | DataFrame | Cohort | Sequence[Any] | None
        Labelled cohorts of the same diagnosis, which join every training fold.
    pretrain_on : str | Path | DataFrame | Cohort | Sequence[Any] | None
        Further scans to pre-train on. Their labels are not read.
    start_from : str | Path | None
        A stored encoder or model, which takes the place of pre-training.
    shared_ids : str | None
        Whether an ID in two cohorts means the same person: same or different.
    target : str | None
        A column to predict, in place of the diagnosis.
    classes : str | int | Sequence[str | int] | None
        The classes, between commas; of two, the positive is last. none: a score.
    positive : str | int | Sequence[str | int] | None
        The labels of patients, between commas. Not needed for 0 and 1.
    negative : str | int | Sequence[str | int] | None
        The labels of controls, among more than two.
    column : Sequence[str] | Mapping[str, str]
        Which column plays a role, as in label=DX or site=none. Repeatable.
    sheet : str | None
        Which sheet of a workbook is the manifest.
    files : str | Path | None
        Each row's files, as in 'series/{subject}_*.tsv', or one file of all scans.
    stack_order : str | None
        table or id: whether a stack is in the order of the rows, or sorted by ID.
    runs : str | None
        join (the default) or separate: a person's runs of one session.
    similar_ids : str | None
        same or different: whether IDs that differ only by a suffix, such as P01_pre and P01_post,
        are one person.
    assume_equal_processing : bool
        Continue although the classes' scans look differently processed.
    keep_unlabelled : bool
        Keep rows without a label, to pre-train on.
    orientation : str | None
        time-by-roi or roi-by-time.
    matrices : str | None
        pearson, fisher-z, covariance, partial or precision, where matrices do not show it.
    atlas : str | None
        A label image; for abide-pcp, an atlas's name.
    atlas_labels : str | Path | None
        A table of ROI codes and names.
    tr : float | None
        The TR in seconds, where the manifest has none.
    participants : str | Path | None
        The table that has the labels.
    task : str | None
        Which task to read, as in rest.
    space : str | None
        Which output space to read.
    entity : str | Sequence[str] | Mapping[str, Any]
        Which files to read by another part of their names, as in acq=mb. Repeatable.
    denoise : str | None
        For fMRIPrep: one of nilearn's strategies.
    where : str | Sequence[str] | Mapping[str, Any]
        Keep the rows with COLUMN=VALUE, as in visit=baseline. Repeatable.
    only_rois : str | Sequence[str] | None
        Keep these ROIs, counted from 1, as in 1-116 or 1-90,109.
    length : int | None
        Time points to keep. Excludes shorter scans.
    pad : bool
        Pad short scans instead. Padding can reveal the site.
    max_motion : float | None
        Exclude scans with more head motion (mm).
    exclude_failed_qc : bool
        Exclude scans whose qc column says so.
    only_sites : str | Sequence[str] | None
        Keep only these sites, between commas.
    exclude_sites : str | Sequence[str] | None
        Exclude these sites.
    skip_unreadable : bool
        Exclude scans that cannot be read.
    pipeline : str | None
        cpac (the default), ccs, dparsf or niak.
    strategy : str | None
        filt_noglobal (the default), filt_global, nofilt_noglobal or nofilt_global.
    quiet : bool
        Show no messages and no progress.

    Returns
    -------
    Model
    """

def format_table(
    results: Path | str = 'results/runs',
    study: str = 'main',
    *,
    format: str | None = None,
    metrics: str | Sequence[str] | None = None,
    vs_paper: bool = False,
    by_site: bool = False,
    added_value: bool = False,
    dataset: str | Sequence[str] | Path | None = None,
    protocol: str | Sequence[str] | None = None,
    labels: float | None = None,
    methods: str | Sequence[str] | None = None,
    variant: str | Sequence[str] | None = None,
    superseded: bool = False,
    with_published: bool = False,
    quiet: bool = False,
) -> str:
    """The text that `bench table` prints into a file or a pipe.

    Parameters
    ----------
    results : str or Path
        The folder of stored fits.
    study : str
        A study's name, or `main` for the rows of `run`.
    format : str | None
        markdown, latex or csv. By default markdown, or boxes on a terminal.
    metrics : str | Sequence[str] | None
        Metrics between commas, or all. By default those that suit the table.
    vs_paper : bool
        Add the figures that the FENet paper reports.
    by_site : bool
        Show each site's scores.
    added_value : bool
        Show what each method adds to the covariates. It needs the row confounds.
    dataset : str | Sequence[str] | Path | None
        Only these cohorts, by name or path.
    protocol : str | Sequence[str] | None
        Only these protocols.
    labels : float | None
        Only this share of labels.
    methods : str | Sequence[str] | None
        Only these methods, by name.
    variant : str | Sequence[str] | None
        Only these variants, such as quick; none is the defaults.
    superseded : bool
        Also the rows of cohorts and methods that were edited since.
    with_published : bool
        Add the published rows that have the same cohort, labels and folds.
    quiet : bool
        Show no messages and no progress.

    Returns
    -------
    str
        Markdown, LaTeX or CSV.
    """

def load_cohort(
    dataset: str | Path | DataFrame | Cohort,
    *,
    target: str | None = None,
    classes: str | int | Sequence[str | int] | None = None,
    positive: str | int | Sequence[str | int] | None = None,
    negative: str | int | Sequence[str | int] | None = None,
    column: Sequence[str] | Mapping[str, str] = (),
    sheet: str | None = None,
    files: str | Path | None = None,
    stack_order: str | None = None,
    runs: str | None = None,
    similar_ids: str | None = None,
    assume_equal_processing: bool = False,
    keep_unlabelled: bool = False,
    orientation: str | None = None,
    matrices: str | None = None,
    atlas: str | None = None,
    atlas_labels: str | Path | None = None,
    tr: float | None = None,
    participants: str | Path | None = None,
    task: str | None = None,
    space: str | None = None,
    entity: str | Sequence[str] | Mapping[str, Any] = (),
    denoise: str | None = None,
    where: str | Sequence[str] | Mapping[str, Any] = (),
    only_rois: str | Sequence[str] | None = None,
    length: int | None = None,
    pad: bool = False,
    max_motion: float | None = None,
    exclude_failed_qc: bool = False,
    only_sites: str | Sequence[str] | None = None,
    exclude_sites: str | Sequence[str] | None = None,
    skip_unreadable: bool = False,
    pipeline: str | None = None,
    strategy: str | None = None,
    quiet: bool = False,
) -> Cohort:
    """Load a built-in cohort, or your own.

    Parameters
    ----------
    dataset : str, Path or DataFrame
        A built-in cohort's name, a manifest's path, or a manifest as a DataFrame.
    target : str | None
        A column to predict, in place of the diagnosis.
    classes : str | int | Sequence[str | int] | None
        The classes, between commas; of two, the positive is last. none: a score.
    positive : str | int | Sequence[str | int] | None
        The labels of patients, between commas. Not needed for 0 and 1.
    negative : str | int | Sequence[str | int] | None
        The labels of controls, among more than two.
    column : Sequence[str] | Mapping[str, str]
        Which column plays a role, as in label=DX or site=none. Repeatable.
    sheet : str | None
        Which sheet of a workbook is the manifest.
    files : str | Path | None
        Each row's files, as in 'series/{subject}_*.tsv', or one file of all scans.
    stack_order : str | None
        table or id: whether a stack is in the order of the rows, or sorted by ID.
    runs : str | None
        join (the default) or separate: a person's runs of one session.
    similar_ids : str | None
        same or different: whether IDs that differ only by a suffix, such as P01_pre and P01_post,
        are one person.
    assume_equal_processing : bool
        Continue although the classes' scans look differently processed.
    keep_unlabelled : bool
        Keep rows without a label, to pre-train on.
    orientation : str | None
        time-by-roi or roi-by-time.
    matrices : str | None
        pearson, fisher-z, covariance, partial or precision, where matrices do not show it.
    atlas : str | None
        A label image; for abide-pcp, an atlas's name.
    atlas_labels : str | Path | None
        A table of ROI codes and names.
    tr : float | None
        The TR in seconds, where the manifest has none.
    participants : str | Path | None
        The table that has the labels.
    task : str | None
        Which task to read, as in rest.
    space : str | None
        Which output space to read.
    entity : str | Sequence[str] | Mapping[str, Any]
        Which files to read by another part of their names, as in acq=mb. Repeatable.
    denoise : str | None
        For fMRIPrep: one of nilearn's strategies.
    where : str | Sequence[str] | Mapping[str, Any]
        Keep the rows with COLUMN=VALUE, as in visit=baseline. Repeatable.
    only_rois : str | Sequence[str] | None
        Keep these ROIs, counted from 1, as in 1-116 or 1-90,109.
    length : int | None
        Time points to keep. Excludes shorter scans.
    pad : bool
        Pad short scans instead. Padding can reveal the site.
    max_motion : float | None
        Exclude scans with more head motion (mm).
    exclude_failed_qc : bool
        Exclude scans whose qc column says so.
    only_sites : str | Sequence[str] | None
        Keep only these sites, between commas.
    exclude_sites : str | Sequence[str] | None
        Exclude these sites.
    skip_unreadable : bool
        Exclude scans that cannot be read.
    pipeline : str | None
        cpac (the default), ccs, dparsf or niak.
    strategy : str | None
        filt_noglobal (the default), filt_global, nofilt_noglobal or nofilt_global.
    quiet : bool
        Show no messages and no progress.

    Returns
    -------
    Cohort
        It does not change afterwards, so give exclusions here and not to `run`.
    """

def load_model(
    folder: Path | str,
    method: str | type[Method] | Method | None = None,
    *,
    quiet: bool = False,
) -> Model:
    """Open a stored model. Opening it runs no code from the folder.

    Parameters
    ----------
    folder : str or Path
        What `fit` wrote.
    method : str or Method, optional
        For a model of your own method: its `FILE.py:Class`, or the class.
    quiet : bool
        Show no messages and no progress.

    Returns
    -------
    Model
    """

def make_cohort(
    series: Iterable[ArrayLike],
    labels: ArrayLike | None = None,
    *,
    name: str = 'arrays',
    roi_names: Sequence[str] | None = None,
    subject: ArrayLike | None = None,
    session: ArrayLike | None = None,
    family: ArrayLike | None = None,
    site: ArrayLike | None = None,
    age: ArrayLike | None = None,
    sex: ArrayLike | None = None,
    motion: ArrayLike | None = None,
    tr: ArrayLike | None = None,
    qc: ArrayLike | None = None,
    target: str | None = None,
    classes: str | int | Sequence[str | int] | None = None,
    positive: str | int | Sequence[str | int] | None = None,
    negative: str | int | Sequence[str | int] | None = None,
    runs: str | None = None,
    similar_ids: str | None = None,
    assume_equal_processing: bool = False,
    keep_unlabelled: bool = False,
    orientation: str | None = None,
    matrices: str | None = None,
    atlas: str | None = None,
    atlas_labels: str | Path | None = None,
    length: int | None = None,
    pad: bool = False,
    max_motion: float | None = None,
    exclude_failed_qc: bool = False,
    only_sites: str | Sequence[str] | None = None,
    exclude_sites: str | Sequence[str] | None = None,
    skip_unreadable: bool = False,
    quiet: bool = False,
) -> Cohort:
    """Make a cohort of arrays in memory.

    Parameters
    ----------
    series : iterable of arrays or DataFrames, each of shape (time points, ROIs)
        One for each scan or run. Their lengths may differ. Or each one's connectivity matrix, of
        shape (ROIs, ROIs): Pearson's correlations, Fisher z or covariances.
    labels : array-like of shape (scans,), optional
        1 for a patient and 0 for a control, or other values with `positive`. `predict` needs none.
        With `target`, which then only names them, or with `classes`: numbers or classes.
    name : str
        What tables call the cohort.
    roi_names : sequence of str, optional
        In the order of the columns. DataFrames bring their own.
    subject, family : array-like of shape (scans,), optional
        IDs. The scans of one person or family always share a fold.
    session : array-like of shape (scans,), optional
        A person's arrays of one session are joined, in the order given, unless `runs="separate"`.
    site, sex, qc : one value, or array-like of shape (scans,), optional
        As in a manifest.
    age, motion, tr : one number, or array-like of shape (scans,), optional
        In years, millimetres and seconds.
    target : str | None
        A column to predict, in place of the diagnosis.
    classes : str | int | Sequence[str | int] | None
        The classes, between commas; of two, the positive is last. none: a score.
    positive : str | int | Sequence[str | int] | None
        The labels of patients, between commas. Not needed for 0 and 1.
    negative : str | int | Sequence[str | int] | None
        The labels of controls, among more than two.
    runs : str | None
        join (the default) or separate: a person's runs of one session.
    similar_ids : str | None
        same or different: whether IDs that differ only by a suffix, such as P01_pre and P01_post,
        are one person.
    assume_equal_processing : bool
        Continue although the classes' scans look differently processed.
    keep_unlabelled : bool
        Keep rows without a label, to pre-train on.
    orientation : str | None
        time-by-roi or roi-by-time.
    matrices : str | None
        pearson, fisher-z, covariance, partial or precision, where matrices do not show it.
    atlas : str | None
        A label image; for abide-pcp, an atlas's name.
    atlas_labels : str | Path | None
        A table of ROI codes and names.
    length : int | None
        Time points to keep. Excludes shorter scans.
    pad : bool
        Pad short scans instead. Padding can reveal the site.
    max_motion : float | None
        Exclude scans with more head motion (mm).
    exclude_failed_qc : bool
        Exclude scans whose qc column says so.
    only_sites : str | Sequence[str] | None
        Keep only these sites, between commas.
    exclude_sites : str | Sequence[str] | None
        Exclude these sites.
    skip_unreadable : bool
        Exclude scans that cannot be read.
    quiet : bool
        Show no messages and no progress.

    Returns
    -------
    Cohort
    """

def predict(
    model: Model | Path | str,
    dataset: str | Path | DataFrame | Cohort,
    method: str | type[Method] | Method | None = None,
    *,
    per_scan: bool = False,
    target: str | None = None,
    classes: str | int | Sequence[str | int] | None = None,
    positive: str | int | Sequence[str | int] | None = None,
    negative: str | int | Sequence[str | int] | None = None,
    column: Sequence[str] | Mapping[str, str] = (),
    sheet: str | None = None,
    files: str | Path | None = None,
    stack_order: str | None = None,
    runs: str | None = None,
    similar_ids: str | None = None,
    assume_equal_processing: bool = False,
    keep_unlabelled: bool = False,
    orientation: str | None = None,
    matrices: str | None = None,
    atlas: str | None = None,
    atlas_labels: str | Path | None = None,
    tr: float | None = None,
    participants: str | Path | None = None,
    task: str | None = None,
    space: str | None = None,
    entity: str | Sequence[str] | Mapping[str, Any] = (),
    denoise: str | None = None,
    where: str | Sequence[str] | Mapping[str, Any] = (),
    only_rois: str | Sequence[str] | None = None,
    length: int | None = None,
    pad: bool = False,
    max_motion: float | None = None,
    exclude_failed_qc: bool = False,
    only_sites: str | Sequence[str] | None = None,
    exclude_sites: str | Sequence[str] | None = None,
    skip_unreadable: bool = False,
    pipeline: str | None = None,
    strategy: str | None = None,
    quiet: bool = False,
) -> DataFrame:
    """Score new scans. This is for research, and no diagnosis.

    Parameters
    ----------
    model : Model, str or Path
        A model, or its folder.
    dataset : str, Path, DataFrame or Cohort
        The scans. They need no labels. Scans that do not match the model are refused.
    method : str or Method, optional
        For a stored model of your own method: its `FILE.py:Class`, or the class.
    per_scan : bool
        Return a line for each scan, named in the added column `scan`. The scores do not change.
    target : str | None
        A column to predict, in place of the diagnosis.
    classes : str | int | Sequence[str | int] | None
        The classes, between commas; of two, the positive is last. none: a score.
    positive : str | int | Sequence[str | int] | None
        The labels of patients, between commas. Not needed for 0 and 1.
    negative : str | int | Sequence[str | int] | None
        The labels of controls, among more than two.
    column : Sequence[str] | Mapping[str, str]
        Which column plays a role, as in label=DX or site=none. Repeatable.
    sheet : str | None
        Which sheet of a workbook is the manifest.
    files : str | Path | None
        Each row's files, as in 'series/{subject}_*.tsv', or one file of all scans.
    stack_order : str | None
        table or id: whether a stack is in the order of the rows, or sorted by ID.
    runs : str | None
        join (the default) or separate: a person's runs of one session.
    similar_ids : str | None
        same or different: whether IDs that differ only by a suffix, such as P01_pre and P01_post,
        are one person.
    assume_equal_processing : bool
        Continue although the classes' scans look differently processed.
    keep_unlabelled : bool
        Keep rows without a label, to pre-train on.
    orientation : str | None
        time-by-roi or roi-by-time.
    matrices : str | None
        pearson, fisher-z, covariance, partial or precision, where matrices do not show it.
    atlas : str | None
        A label image; for abide-pcp, an atlas's name.
    atlas_labels : str | Path | None
        A table of ROI codes and names.
    tr : float | None
        The TR in seconds, where the manifest has none.
    participants : str | Path | None
        The table that has the labels.
    task : str | None
        Which task to read, as in rest.
    space : str | None
        Which output space to read.
    entity : str | Sequence[str] | Mapping[str, Any]
        Which files to read by another part of their names, as in acq=mb. Repeatable.
    denoise : str | None
        For fMRIPrep: one of nilearn's strategies.
    where : str | Sequence[str] | Mapping[str, Any]
        Keep the rows with COLUMN=VALUE, as in visit=baseline. Repeatable.
    only_rois : str | Sequence[str] | None
        Keep these ROIs, counted from 1, as in 1-116 or 1-90,109.
    length : int | None
        Time points to keep. Excludes shorter scans.
    pad : bool
        Pad short scans instead. Padding can reveal the site.
    max_motion : float | None
        Exclude scans with more head motion (mm).
    exclude_failed_qc : bool
        Exclude scans whose qc column says so.
    only_sites : str | Sequence[str] | None
        Keep only these sites, between commas.
    exclude_sites : str | Sequence[str] | None
        Exclude these sites.
    skip_unreadable : bool
        Exclude scans that cannot be read.
    pipeline : str | None
        cpac (the default), ccs, dparsf or niak.
    strategy : str | None
        filt_noglobal (the default), filt_global, nofilt_noglobal or nofilt_global.
    quiet : bool
        Show no messages and no progress.

    Returns
    -------
    DataFrame
        A line for each person: the `subject`, the `probability` of being a patient, and the
        `prediction`, which is 1 above the model's threshold. Other targets have the columns
        that docs/targets.md lists. If the target changes between sessions, in the training cohort
        or in this one, there is a line for each `session`. If the dataset has labels,
        `attrs["scores"]` holds each metric in percent.
    """

def report(
    results: Path | str = 'results/runs',
    out: Path | str = 'report.html',
    *,
    quiet: bool = False,
) -> Path:
    """Write all stored results as one self-contained HTML page, and its figures as PDF.

    Parameters
    ----------
    results : str or Path
        The folder of stored fits.
    out : str or Path
        The page. The PDFs go into a folder beside it: `report-figures` for `report.html`.
    quiet : bool
        Show no messages and no progress.

    Returns
    -------
    Path
        The page.
    """

def run(
    methods: str | type[Method] | Method | Sequence[str | type[Method] | Method] | Path,
    dataset: str | Path | DataFrame | Cohort | Sequence[str | Path | DataFrame | Cohort] | None = None,
    *,
    protocol: str = 'cv',
    labels: float | None = None,
    folds: int | None = None,
    seeds: int | None = None,
    quick: bool = False,
    shuffle_labels: bool = False,
    permutations: int | None = None,
    settings: Sequence[str] | Mapping[str, Any] = (),
    search: str = 'none',
    trials: int | None = None,
    vary: str | Sequence[str] | None = None,
    adjust: str | Sequence[str] | None = None,
    harmonise: str | None = None,
    device: str = 'auto',
    jobs: int | None = None,
    scheduler: str | None = None,
    results: Path | str = 'results/runs',
    dry_run: bool = False,
    borrow: str | Path | DataFrame | Cohort | Sequence[Any] | None = None,
    pretrain_on: str | Path | DataFrame | Cohort | Sequence[Any] | None = None,
    start_from: str | Path | None = None,
    test_on: str | Path | DataFrame | Cohort | Sequence[Any] | None = None,
    shared_ids: str | None = None,
    target: str | None = None,
    classes: str | int | Sequence[str | int] | None = None,
    positive: str | int | Sequence[str | int] | None = None,
    negative: str | int | Sequence[str | int] | None = None,
    column: Sequence[str] | Mapping[str, str] = (),
    sheet: str | None = None,
    files: str | Path | None = None,
    stack_order: str | None = None,
    runs: str | None = None,
    similar_ids: str | None = None,
    assume_equal_processing: bool = False,
    keep_unlabelled: bool = False,
    orientation: str | None = None,
    matrices: str | None = None,
    atlas: str | None = None,
    atlas_labels: str | Path | None = None,
    tr: float | None = None,
    participants: str | Path | None = None,
    task: str | None = None,
    space: str | None = None,
    entity: str | Sequence[str] | Mapping[str, Any] = (),
    denoise: str | None = None,
    where: str | Sequence[str] | Mapping[str, Any] = (),
    only_rois: str | Sequence[str] | None = None,
    length: int | None = None,
    pad: bool = False,
    max_motion: float | None = None,
    exclude_failed_qc: bool = False,
    only_sites: str | Sequence[str] | None = None,
    exclude_sites: str | Sequence[str] | None = None,
    skip_unreadable: bool = False,
    pipeline: str | None = None,
    strategy: str | None = None,
    quiet: bool = False,
) -> DataFrame:
    """Evaluate methods on cohorts. Fits are stored, and a stored fit is never repeated.

    Parameters
    ----------
    methods : str, Method, or a list of them
        Names, groups such as `all`, `FILE.py:Class`, classes or instances. Or the path of an
        experiment's TOML file, whose keys any options given here replace.
    dataset : str, Path, DataFrame, Cohort, or a list of them
        Built-in cohorts' names, manifests, or loaded cohorts.
    protocol : str
        One of cv, paper, site, fixed.
    labels : float | None
        The share of the training fold that has labels. By default all of your own cohort's, and the
        paper's 0.2 of a built-in one.
    folds : int | None
        Cross-validation folds; 5 by default.
    seeds : int | None
        Run seeds 0 to N - 1; 5 by default, 1 if quick.
    quick : bool
        A trial run: a tenth of each training length.
    shuffle_labels : bool
        Permute the diagnoses: every score should be chance.
    permutations : int | None
        Test against chance, with so many permutations of the labels.
    settings : Sequence[str] | Mapping[str, Any]
        METHOD.NAME=VALUE, or NAME=VALUE for every method that has the setting. Repeatable.
    search : str
        Tune inside each training fold: none, grid, tpe, halving.
    trials : int | None
        Trials of tpe or halving; 20 by default.
    vary : str | Sequence[str] | None
        The settings to search, or all. Each method has its default.
    adjust : str | Sequence[str] | None
        Columns to regress out inside each fold, such as age,sex,motion,site.
    harmonise : str | None
        A column, such as site, to harmonise by ComBat inside each fold.
    device : str
        auto, cpu, cuda or cuda:N.
    jobs : int | None
        Fits at a time. By default what cores and memory allow.
    scheduler : str | None
        The address of a Dask scheduler to run on.
    results : Path | str
        The folder of stored fits.
    dry_run : bool
        Only count the fits, and estimate their time.
    borrow : str | Path | DataFrame | Cohort | Sequence[Any] | None
        Labelled cohorts of the same diagnosis, which join every training fold.
    pretrain_on : str | Path | DataFrame | Cohort | Sequence[Any] | None
        Further scans to pre-train on. Their labels are not read.
    start_from : str | Path | None
        A stored encoder or model, which takes the place of pre-training.
    test_on : str | Path | DataFrame | Cohort | Sequence[Any] | None
        Train on the dataset, and test on these.
    shared_ids : str | None
        Whether an ID in two cohorts means the same person: same or different.
    target : str | None
        A column to predict, in place of the diagnosis.
    classes : str | int | Sequence[str | int] | None
        The classes, between commas; of two, the positive is last. none: a score.
    positive : str | int | Sequence[str | int] | None
        The labels of patients, between commas. Not needed for 0 and 1.
    negative : str | int | Sequence[str | int] | None
        The labels of controls, among more than two.
    column : Sequence[str] | Mapping[str, str]
        Which column plays a role, as in label=DX or site=none. Repeatable.
    sheet : str | None
        Which sheet of a workbook is the manifest.
    files : str | Path | None
        Each row's files, as in 'series/{subject}_*.tsv', or one file of all scans.
    stack_order : str | None
        table or id: whether a stack is in the order of the rows, or sorted by ID.
    runs : str | None
        join (the default) or separate: a person's runs of one session.
    similar_ids : str | None
        same or different: whether IDs that differ only by a suffix, such as P01_pre and P01_post,
        are one person.
    assume_equal_processing : bool
        Continue although the classes' scans look differently processed.
    keep_unlabelled : bool
        Keep rows without a label, to pre-train on.
    orientation : str | None
        time-by-roi or roi-by-time.
    matrices : str | None
        pearson, fisher-z, covariance, partial or precision, where matrices do not show it.
    atlas : str | None
        A label image; for abide-pcp, an atlas's name.
    atlas_labels : str | Path | None
        A table of ROI codes and names.
    tr : float | None
        The TR in seconds, where the manifest has none.
    participants : str | Path | None
        The table that has the labels.
    task : str | None
        Which task to read, as in rest.
    space : str | None
        Which output space to read.
    entity : str | Sequence[str] | Mapping[str, Any]
        Which files to read by another part of their names, as in acq=mb. Repeatable.
    denoise : str | None
        For fMRIPrep: one of nilearn's strategies.
    where : str | Sequence[str] | Mapping[str, Any]
        Keep the rows with COLUMN=VALUE, as in visit=baseline. Repeatable.
    only_rois : str | Sequence[str] | None
        Keep these ROIs, counted from 1, as in 1-116 or 1-90,109.
    length : int | None
        Time points to keep. Excludes shorter scans.
    pad : bool
        Pad short scans instead. Padding can reveal the site.
    max_motion : float | None
        Exclude scans with more head motion (mm).
    exclude_failed_qc : bool
        Exclude scans whose qc column says so.
    only_sites : str | Sequence[str] | None
        Keep only these sites, between commas.
    exclude_sites : str | Sequence[str] | None
        Exclude these sites.
    skip_unreadable : bool
        Exclude scans that cannot be read.
    pipeline : str | None
        cpac (the default), ccs, dparsf or niak.
    strategy : str | None
        filt_noglobal (the default), filt_global, nofilt_noglobal or nofilt_global.
    quiet : bool
        Show no messages and no progress.

    Returns
    -------
    DataFrame
        A line for each fit, with its scores in percent and its time in seconds. A failed fit has
        its reason in `error`. With `dry_run`, a line for each row of the plan.
    """

def scores(
    results: Path | str = 'results/runs',
    study: str | None = None,
    *,
    dataset: str | Sequence[str] | Path | None = None,
    protocol: str | Sequence[str] | None = None,
    labels: float | None = None,
    methods: str | Sequence[str] | None = None,
    variant: str | Sequence[str] | None = None,
    superseded: bool = False,
    with_published: bool = False,
    quiet: bool = False,
) -> DataFrame:
    """The scores of every fit.

    Parameters
    ----------
    results : str or Path
        The folder of stored fits.
    study : str, optional
        Only this study, or `main` for the rows of `run`.
    dataset : str | Sequence[str] | Path | None
        Only these cohorts, by name or path.
    protocol : str | Sequence[str] | None
        Only these protocols.
    labels : float | None
        Only this share of labels.
    methods : str | Sequence[str] | None
        Only these methods, by name.
    variant : str | Sequence[str] | None
        Only these variants, such as quick; none is the defaults.
    superseded : bool
        Also the rows of cohorts and methods that were edited since.
    with_published : bool
        Add the published rows that have the same cohort, labels and folds.
    quiet : bool
        Show no messages and no progress.

    Returns
    -------
    DataFrame
        A line for each fit, as `run` returns it.
    """

def site_table(
    results: Path | str = 'results/runs',
    study: str | None = 'main',
    *,
    dataset: str | Sequence[str] | Path | None = None,
    protocol: str | Sequence[str] | None = None,
    labels: float | None = None,
    methods: str | Sequence[str] | None = None,
    variant: str | Sequence[str] | None = None,
    superseded: bool = False,
    with_published: bool = False,
    quiet: bool = False,
) -> DataFrame:
    """Each row's scores at each site.

    Parameters
    ----------
    results : str or Path
        The folder of stored fits.
    study : str
        A study's name, or `main` for the rows of `run`.
    dataset : str | Sequence[str] | Path | None
        Only these cohorts, by name or path.
    protocol : str | Sequence[str] | None
        Only these protocols.
    labels : float | None
        Only this share of labels.
    methods : str | Sequence[str] | None
        Only these methods, by name.
    variant : str | Sequence[str] | None
        Only these variants, such as quick; none is the defaults.
    superseded : bool
        Also the rows of cohorts and methods that were edited since.
    with_published : bool
        Add the published rows that have the same cohort, labels and folds.
    quiet : bool
        Show no messages and no progress.

    Returns
    -------
    DataFrame
        A line for each row, site and metric, with the `mean` over seeds in percent.
    """

def study(
    name: str,
    dataset: str | Path | DataFrame | Cohort | Sequence[str | Path | DataFrame | Cohort],
    methods: str | type[Method] | Method | Sequence[str | type[Method] | Method] | None = None,
    *,
    protocol: str = 'cv',
    labels: float | None = None,
    folds: int | None = None,
    seeds: int | None = None,
    quick: bool = False,
    shuffle_labels: bool = False,
    permutations: int | None = None,
    settings: Sequence[str] | Mapping[str, Any] = (),
    search: str = 'none',
    trials: int | None = None,
    vary: str | Sequence[str] | None = None,
    adjust: str | Sequence[str] | None = None,
    harmonise: str | None = None,
    device: str = 'auto',
    jobs: int | None = None,
    scheduler: str | None = None,
    results: Path | str = 'results/runs',
    dry_run: bool = False,
    target: str | None = None,
    classes: str | int | Sequence[str | int] | None = None,
    positive: str | int | Sequence[str | int] | None = None,
    negative: str | int | Sequence[str | int] | None = None,
    column: Sequence[str] | Mapping[str, str] = (),
    sheet: str | None = None,
    files: str | Path | None = None,
    stack_order: str | None = None,
    runs: str | None = None,
    similar_ids: str | None = None,
    assume_equal_processing: bool = False,
    keep_unlabelled: bool = False,
    orientation: str | None = None,
    matrices: str | None = None,
    atlas: str | None = None,
    atlas_labels: str | Path | None = None,
    tr: float | None = None,
    participants: str | Path | None = None,
    task: str | None = None,
    space: str | None = None,
    entity: str | Sequence[str] | Mapping[str, Any] = (),
    denoise: str | None = None,
    where: str | Sequence[str] | Mapping[str, Any] = (),
    only_rois: str | Sequence[str] | None = None,
    length: int | None = None,
    pad: bool = False,
    max_motion: float | None = None,
    exclude_failed_qc: bool = False,
    only_sites: str | Sequence[str] | None = None,
    exclude_sites: str | Sequence[str] | None = None,
    skip_unreadable: bool = False,
    pipeline: str | None = None,
    strategy: str | None = None,
    borrow: str | Path | DataFrame | Cohort | Sequence[Any] | None = None,
    pretrain_on: str | Path | DataFrame | Cohort | Sequence[Any] | None = None,
    start_from: str | Path | None = None,
    test_on: str | Path | DataFrame | Cohort | Sequence[Any] | None = None,
    shared_ids: str | None = None,
    same_diagnosis: bool = False,
    quiet: bool = False,
) -> DataFrame:
    """Run what a study lacks, and save its figures in `figures/` under the results folder.

    Parameters
    ----------
    name : str
        One of the studies that `bench study --help` lists.
    dataset : str, Path, DataFrame, Cohort, or a list of them
        Built-in cohorts' names, manifests, or loaded cohorts.
    methods : str, Method, or a list of them, optional
        Other methods than the study's own.
    protocol : str
        One of cv, paper, site, fixed.
    labels : float | None
        The share of the training fold that has labels. By default all of your own cohort's, and the
        paper's 0.2 of a built-in one.
    folds : int | None
        Cross-validation folds; 5 by default.
    seeds : int | None
        Run seeds 0 to N - 1; 5 by default, 1 if quick.
    quick : bool
        A trial run: a tenth of each training length.
    shuffle_labels : bool
        Permute the diagnoses: every score should be chance.
    permutations : int | None
        Test against chance, with so many permutations of the labels.
    settings : Sequence[str] | Mapping[str, Any]
        METHOD.NAME=VALUE, or NAME=VALUE for every method that has the setting. Repeatable.
    search : str
        Tune inside each training fold: none, grid, tpe, halving.
    trials : int | None
        Trials of tpe or halving; 20 by default.
    vary : str | Sequence[str] | None
        The settings to search, or all. Each method has its default.
    adjust : str | Sequence[str] | None
        Columns to regress out inside each fold, such as age,sex,motion,site.
    harmonise : str | None
        A column, such as site, to harmonise by ComBat inside each fold.
    device : str
        auto, cpu, cuda or cuda:N.
    jobs : int | None
        Fits at a time. By default what cores and memory allow.
    scheduler : str | None
        The address of a Dask scheduler to run on.
    results : Path | str
        The folder of stored fits.
    dry_run : bool
        Only count the fits, and estimate their time.
    target : str | None
        A column to predict, in place of the diagnosis.
    classes : str | int | Sequence[str | int] | None
        The classes, between commas; of two, the positive is last. none: a score.
    positive : str | int | Sequence[str | int] | None
        The labels of patients, between commas. Not needed for 0 and 1.
    negative : str | int | Sequence[str | int] | None
        The labels of controls, among more than two.
    column : Sequence[str] | Mapping[str, str]
        Which column plays a role, as in label=DX or site=none. Repeatable.
    sheet : str | None
        Which sheet of a workbook is the manifest.
    files : str | Path | None
        Each row's files, as in 'series/{subject}_*.tsv', or one file of all scans.
    stack_order : str | None
        table or id: whether a stack is in the order of the rows, or sorted by ID.
    runs : str | None
        join (the default) or separate: a person's runs of one session.
    similar_ids : str | None
        same or different: whether IDs that differ only by a suffix, such as P01_pre and P01_post,
        are one person.
    assume_equal_processing : bool
        Continue although the classes' scans look differently processed.
    keep_unlabelled : bool
        Keep rows without a label, to pre-train on.
    orientation : str | None
        time-by-roi or roi-by-time.
    matrices : str | None
        pearson, fisher-z, covariance, partial or precision, where matrices do not show it.
    atlas : str | None
        A label image; for abide-pcp, an atlas's name.
    atlas_labels : str | Path | None
        A table of ROI codes and names.
    tr : float | None
        The TR in seconds, where the manifest has none.
    participants : str | Path | None
        The table that has the labels.
    task : str | None
        Which task to read, as in rest.
    space : str | None
        Which output space to read.
    entity : str | Sequence[str] | Mapping[str, Any]
        Which files to read by another part of their names, as in acq=mb. Repeatable.
    denoise : str | None
        For fMRIPrep: one of nilearn's strategies.
    where : str | Sequence[str] | Mapping[str, Any]
        Keep the rows with COLUMN=VALUE, as in visit=baseline. Repeatable.
    only_rois : str | Sequence[str] | None
        Keep these ROIs, counted from 1, as in 1-116 or 1-90,109.
    length : int | None
        Time points to keep. Excludes shorter scans.
    pad : bool
        Pad short scans instead. Padding can reveal the site.
    max_motion : float | None
        Exclude scans with more head motion (mm).
    exclude_failed_qc : bool
        Exclude scans whose qc column says so.
    only_sites : str | Sequence[str] | None
        Keep only these sites, between commas.
    exclude_sites : str | Sequence[str] | None
        Exclude these sites.
    skip_unreadable : bool
        Exclude scans that cannot be read.
    pipeline : str | None
        cpac (the default), ccs, dparsf or niak.
    strategy : str | None
        filt_noglobal (the default), filt_global, nofilt_noglobal or nofilt_global.
    borrow : str | Path | DataFrame | Cohort | Sequence[Any] | None
        Labelled cohorts of the same diagnosis, which join every training fold.
    pretrain_on : str | Path | DataFrame | Cohort | Sequence[Any] | None
        Further scans to pre-train on. Their labels are not read.
    start_from : str | Path | None
        A stored encoder or model, which takes the place of pre-training.
    test_on : str | Path | DataFrame | Cohort | Sequence[Any] | None
        Train on the dataset, and test on these.
    shared_ids : str | None
        Whether an ID in two cohorts means the same person: same or different.
    same_diagnosis : bool
        For the transfer study: the manifests are of one disorder.
    quiet : bool
        Show no messages and no progress.

    Returns
    -------
    DataFrame
        What `table` returns for the study. With `dry_run`, a line for each row of the plan.
    """

def table(
    results: Path | str = 'results/runs',
    study: str | None = 'main',
    *,
    dataset: str | Sequence[str] | Path | None = None,
    protocol: str | Sequence[str] | None = None,
    labels: float | None = None,
    methods: str | Sequence[str] | None = None,
    variant: str | Sequence[str] | None = None,
    superseded: bool = False,
    with_published: bool = False,
    quiet: bool = False,
) -> DataFrame:
    """Each row's mean scores, with their intervals.

    Parameters
    ----------
    results : str or Path
        The folder of stored fits.
    study : str
        A study's name, or `main` for the rows of `run`.
    dataset : str | Sequence[str] | Path | None
        Only these cohorts, by name or path.
    protocol : str | Sequence[str] | None
        Only these protocols.
    labels : float | None
        Only this share of labels.
    methods : str | Sequence[str] | None
        Only these methods, by name.
    variant : str | Sequence[str] | None
        Only these variants, such as quick; none is the defaults.
    superseded : bool
        Also the rows of cohorts and methods that were edited since.
    with_published : bool
        Add the published rows that have the same cohort, labels and folds.
    quiet : bool
        Show no messages and no progress.

    Returns
    -------
    DataFrame
        A line for each row and metric: `mean`, `std`, `ci_low` and `ci_high` in percent, and
        the number of `fits`, and the `test` behind the interval. After a permutation test, also
        `p_permutation`, `p_permutation_adjusted`, and the `permutation_observed` that was tested.
    """
