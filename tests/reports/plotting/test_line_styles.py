"""Every line and marker of a figure is distinct."""

from dataclasses import replace

from report_helpers import rename_method

from bench.evaluation.variants import Variant
from bench.methods.registry import BUILT_IN
from bench.reports.plotting.style import assign_line_styles, get_line_style


def count_distinct(styles, *names):
    return len({tuple(style[name] for name in names) for style in styles})


def test_get_line_style_is_unique_for_each_built_in_method(baseline_results):
    styles = [get_line_style(rename_method(baseline_results["majority"], x)) for x in BUILT_IN]
    assert count_distinct(styles, "color", "linestyle") == len(BUILT_IN)
    assert count_distinct(styles, "color", "marker") == len(BUILT_IN)


def test_assign_line_styles_separates_variants_and_keeps_default(baseline_results):
    result = baseline_results["tangent-lr"]
    variants = [
        *(Variant(adjust=(name,)) for name in ("age", "sex", "motion")),
        *(Variant(borrow=(name,), source_only=flag) for flag in (False, True) for name in "ab"),
        Variant(),
    ]
    results = [replace(result, metadata=replace(result.metadata, variant=x)) for x in variants]
    styles = assign_line_styles(results)
    assert count_distinct(styles, "color", "linestyle") == len(variants)
    assert count_distinct(styles, "color", "marker", "fillstyle") == len(variants)
    assert styles[-1] == get_line_style(result)
    is_source_only_style = [style["linestyle"] == styles[5]["linestyle"] for style in styles]
    assert is_source_only_style == [variant.source_only for variant in variants]
