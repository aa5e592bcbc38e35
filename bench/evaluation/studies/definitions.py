"""Definitions of the built-in studies. Table and figure numbers refer to the FENet paper."""

from itertools import product

from bench.evaluation.studies.base import Study, Variation

FREQUENCY_METHODS = ("fenet-f", "fenet-fl", "fenet-fm", "fenet-fh")
CONCAT_READOUT = {"readout": "concat", "node_features": "correlations"}
LOSS_WEIGHTS = (1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2)

DEFINITIONS = (
    # Table 3: FENet with one domain or one frequency band at a time. The paper admits two
    # interpretations of the frequency rows. Each has an untrained control, which shows whether
    # pre-training improves or degrades its score.
    Study(
        "ablation",
        methods="ablation,fenet,fenet-untrained",
        variations=(
            Variation(),
            Variation({"epochs": 0}, methods=FREQUENCY_METHODS),
            Variation({"second_view": "masked"}, methods=FREQUENCY_METHODS),
            Variation({"second_view": "masked", "epochs": 0}, methods=FREQUENCY_METHODS),
        ),
    ),
    # Figure 7: learning curves from 10% to 100% of the labels.
    Study(
        "labels",
        methods="fenet,cca-ssg,tangent-lr",
        label_fractions=tuple(step / 10 for step in range(1, 11)),
        table_layout="by-labels",
        figure_type="curves",
        caption="{metrics} in {unit}, by label fraction; the labelled subsets are nested.",
    ),
    # Figure 8: FENet's loss function against three alternatives.
    Study(
        "objective",
        methods="fenet",
        allows_other_methods=False,
        variations=(
            Variation({}, "Eq. 11"),
            Variation({"gamma": 1e-4, "beta": 1e-4}, "Eq. 11, γ = β"),
            Variation({"objective": "cosine"}, "Cosine"),
            Variation({"objective": "cosine+decorrelation"}, "Cosine + decorrelation"),
        ),
        varied_settings=("objective",),
    ),
    # Each self-supervised method against its untrained control. The tangent readout scores about
    # the same with any encoder of the signals, so node-level methods also run with
    # `CONCAT_READOUT`, where the encoder can matter. `smoothing` measures the contribution of the
    # graph without learnt weights.
    Study(
        "pretraining",
        methods="ma-gcl,gca,spco,cca-ssg,gate,bragcl,a-gcl,fenet,smoothing",
        variations=(
            Variation(),
            Variation({"epochs": 0}),
            Variation(CONCAT_READOUT),
            Variation({**CONCAT_READOUT, "epochs": 0}),
        ),
        table_layout="twins",
        caption="{metrics} in {unit}, and the paired difference with its 95% confidence interval.",
    ),
    # Figure 9: a grid over the two weights of FENet's loss function.
    Study(
        "sensitivity",
        methods="fenet",
        allows_other_methods=False,
        variations=tuple(
            Variation({"gamma": gamma, "beta": beta})
            for gamma, beta in product(LOSS_WEIGHTS, LOSS_WEIGHTS)
        ),
        varied_settings=("gamma", "beta"),
        table_layout="grid",
        figure_type="heat-map",
        caption="{metrics} in {unit}. These are test scores: do not use them for model selection.",
    ),
    # Transfer learning between cohorts, which the paper leaves to future work. The source cohorts
    # differ between tested cohorts, so each has a separate table.
    Study("transfer", methods="fenet,tangent-lr", is_transfer=True, table_layout="by-cohort"),
)
