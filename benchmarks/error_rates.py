"""Measure the type I error rates and the power of the tables' tests, in percent.

python benchmarks/error_rates.py level|designs|power|confounds|confounds-targets [STUDY_COUNT]
"""

import sys
from collections import defaultdict
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats
from simulation import Design, publish_row, select_seeds

from bench.evaluation.statistics import ALPHA, adjust_holm
from bench.execution.demographics import make_subject_table
from bench.reports.comparisons import estimate_difference, estimate_mean, summarize_scores
from bench.reports.verdicts import compare_with_highest, compute_verdicts

METHOD_COUNT = 18
GRID = [Design(count, fraction) for count, fraction in product((60, 120, 450), (0.2, 1.0))]
OTHER_DESIGNS = {
    "paper": Design(protocol="paper"),
    "3 folds": Design(fold_count=3),
    "10 folds": Design(fold_count=10),
    "20% patients": Design(patient_interval=5),
    "20 subjects": Design(20),
    "sibling pairs": Design(family_size=2),
    "three classes": Design(target="three classes"),
    "regression": Design(target="score"),
    "borrowing 300": Design(60, borrowed_count=300),
    "site, 3 sites": Design(protocol="site", site_count=3),
    "site, 10 sites": Design(200, protocol="site", site_count=10),
    "fixed": Design(150, protocol="fixed"),
}
CONFOUND_EFFECT = 1.19  # the confound alone has an AUC of 80


def compute_error_rates(results, has_signal):
    """Compute the false positive rates in one table of equally accurate methods."""
    metric, chance = results[0].scoring.primary_metric, results[0].scoring.chance_level
    pairs = zip(results[::2], results[1::2], strict=True)
    errors = {
        "pair": np.mean([estimate_difference(*pair, metric).p_value < ALPHA for pair in pairs]),
        "table": any(
            difference.p_value < ALPHA for difference in compare_with_highest(results)[1].values()
        ),
    }
    if not has_signal:
        errors["above chance"] = np.mean(
            [estimate_mean(result, metric).low > chance for result in results]
        )
    return errors


def measure_level(design, study_count, seed_counts=(1, 5)):
    """Measure the type I error rates, by seed count and stored data.

    Each rate is the maximum over two null hypotheses: no signal, and an equal signal in all
    methods. The first has the higher rates, and gets three times as many studies.
    """
    rng, rates = np.random.default_rng(3), defaultdict(dict)
    # On a fixed test set, the null hypothesis for two fitted models holds only without a signal.
    for effect in (0.0,) if design.protocol == "fixed" else (0.0, 1.0):
        errors = defaultdict(list)
        for _ in range(study_count // 3 if effect else study_count):
            all_results = design.simulate_results(
                design.draw_features(rng, [effect] * METHOD_COUNT), seed_count=max(seed_counts)
            )
            for seed_count in seed_counts:
                results = select_seeds(all_results, seed_count)
                errors[seed_count, "predictions"].append(compute_error_rates(results, effect > 0))
                if design.protocol in ("cv", "paper"):
                    published = [publish_row(result) for result in results]
                    errors[seed_count, "fold scores"].append(
                        compute_error_rates(published, effect > 0)
                    )
        for key, records in errors.items():
            for name, rate in pd.DataFrame(records).mean().items():
                rates[key][name] = max(100 * rate, rates[key].get(name, 0))
    return pd.DataFrame(rates).T.rename_axis(["seeds", "stored"])


def compute_nadeau_bengio_p(values):
    """Compute the two-sided p-value of the corrected resampled t-test, for five folds."""
    error = np.sqrt(values.var(ddof=1) * (1 / len(values) + 1 / 4))
    return 2 * stats.t.sf(abs(values.mean()) / error, len(values) - 1)


def measure_power(design, study_count):
    """Measure the adjusted power with one seed, and that of Nadeau and Bengio's test.

    "chance" is the fraction of 18 methods with a signal that are significantly above chance.
    "highest" is the fraction of 17 methods without a signal that are significantly below an
    eighteenth method with one.
    """
    rng, studies = np.random.default_rng(1), []
    # Smaller studies get a stronger signal, so that no power is near 0 or 100.
    effect = 1.15 * (120 / design.subject_count) ** 0.38 * design.label_fraction**-0.2
    for _ in range(study_count):
        effects = [effect] * METHOD_COUNT + [1.5 * effect] + [0.0] * (METHOD_COUNT - 1)
        results = design.simulate_results(design.draw_features(rng, effects), seed_count=1)
        equal, (strong, *weak) = results[:METHOD_COUNT], results[METHOD_COUNT:]
        differences = {
            "chance": [result.scores["auc"] - 50 for result in equal],
            "highest": [strong.scores["auc"] - result.scores["auc"] for result in weak],
        }
        _, estimates = compare_with_highest([strong, *weak])
        power = {
            "chance": np.mean(
                [verdict.is_above_chance for verdict in compute_verdicts(equal).values()]
            ),
            "highest": np.mean([estimates[result].p_value < ALPHA for result in weak]),
        }
        for name, fold_differences in differences.items():
            adjusted = adjust_holm(
                np.array([compute_nadeau_bengio_p(difference) for difference in fold_differences])
            )
            power[f"{name}, Nadeau-Bengio"] = np.mean(adjusted < ALPHA)
        studies.append(power)
    return 100 * pd.DataFrame(studies).mean().sort_index().to_frame("one seed").T


def measure_confounds(design, study_count, seed_counts=(1, 5), confound_effect=CONFOUND_EFFECT):
    """Measure the matched score of features that contain a confound or a true signal.

    The confound is age, head motion (skewed) or the site, in turn.
    """
    rng, studies = np.random.default_rng(2), defaultdict(list)
    labels, base_table = design.cohort.labels, make_subject_table(design.cohort)
    for index in range(study_count):
        latent = rng.normal(size=len(labels)) + confound_effect * (labels - labels.mean())
        covariates = {name: rng.normal(size=len(labels)) for name in ("age", "motion")}
        sites = rng.integers(4, size=len(labels))
        if index % 3 == 2:
            sites = np.searchsorted([-0.8, 0, 0.8], latent)
            confound = sites - 1.5
        else:
            confound = np.exp(latent / 2) if index % 3 else latent
            covariates["motion" if index % 3 else "age"] = confound
        table = replace(
            base_table,
            categories={"site": sites.astype(str).tolist()},
            numbers={name: values.tolist() for name, values in covariates.items()},
        )
        features = design.draw_features(rng, [0.0, 1.2])
        features[0, :, :8] += confound[:, None] / confound.std()
        all_results = design.simulate_results(features, table, max(seed_counts))
        for seed_count in seed_counts:
            confounded, unconfounded = select_seeds(all_results, seed_count)
            verdict = compute_verdicts([confounded])[confounded]
            matched_score = summarize_scores(unconfounded, unconfounded.scoring.matched_metric).mean
            score = summarize_scores(unconfounded, unconfounded.scoring.primary_metric).mean
            studies[seed_count].append(
                {
                    "confound: score": verdict.score.mean,
                    "confound: matched": verdict.matched.mean,
                    "confound: not flagged": 100 * (not verdict.may_be_confounded),
                    "signal: score": score,
                    "signal: change": matched_score - score,
                    "undefined": 100 * np.isnan(verdict.matched.mean),
                }
            )
    means = {count: pd.DataFrame(records).mean() for count, records in studies.items()}
    return pd.DataFrame(means).T.rename_axis("seeds")


def main(experiment, study_count=300):
    """Print the table of `experiment` for each of its designs."""
    grid = {
        f"{design.subject_count} subjects, {design.label_fraction:.0%} of labels": design
        for design in GRID
    }
    targets = {name: OTHER_DESIGNS[name] for name in ("three classes", "regression")}
    measure, designs = {
        "level": (measure_level, grid),
        "designs": (measure_level, OTHER_DESIGNS),
        "power": (measure_power, grid),
        "confounds": (measure_confounds, grid),
        "confounds-targets": (measure_confounds, targets),
    }[experiment]
    for name, design in designs.items():
        print(name, measure(design, int(study_count)).round(2).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
