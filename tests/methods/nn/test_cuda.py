"""Training and prediction on a GPU."""

import numpy as np
import pytest
import torch
from helpers import NETWORKS, fit_folds, make_method, make_small_cohort, predict_probabilities

import bench
from bench.evaluation.protocols.paper import PaperProtocol
from bench.methods.nn.training import BaseNetwork

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("name", NETWORKS)
def test_cuda_graph_replay_matches_eager_training(name, monkeypatch):
    cohort = make_small_cohort(subject_count=50)
    split = PaperProtocol().get_splits(cohort, 0)[0]
    method = make_method(name, effort=0.04, epochs=300, precision="float32")
    (replayed,) = fit_folds(method, cohort, split, device="cuda:0")
    monkeypatch.setattr(BaseNetwork, "supports_cuda_graphs", False)
    (eager,) = fit_folds(method, cohort, split, device="cuda:0")
    for stage, curve in eager.curves.items():
        assert replayed.curves[stage] == pytest.approx(curve, rel=2e-3, abs=2e-3)
    assert replayed.probabilities == pytest.approx(eager.probabilities, abs=0.02)


def test_concurrent_gpu_fits_match_serial_fits():
    def run_methods(job_count):
        directory = f"jobs{job_count}"
        options = {"quick": True, "device": "cuda", "jobs": job_count, "results": directory}
        scores = bench.run("fenet,gca,braingb,a-gcl,gate", make_small_cohort(), **options)
        assert (scores["error"] == "").all()
        assert not scores["device"].str.contains("CPU").any()
        return bench.export(directory)["probability"]

    np.testing.assert_allclose(run_methods(8), run_methods(1), atol=1e-4)


def test_gpu_trained_model_predicts_on_cpu():
    cohort = make_small_cohort()
    model = bench.fit("fenet", cohort, "model", quick=True, device="cuda")
    assert bench.predict("model", cohort).equals(bench.predict(model, cohort))


OPTIONS = {
    "regression": {"target": "age"},
    "multiclass": {"target": "subtype"},
    "confounds": {"adjust": "age", "harmonise": "site"},
    "transfer": {"only_sites": "West", "borrow": "synthetic"},
    "halving": {"search": "halving", "trials": 5},
    "permutations": {"permutations": 2},
    "paper_protocol": {"protocol": "paper", "folds": None},
}


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_run_supports_options_on_gpu(options):
    options = {"dataset": "synthetic", "labels": 1, "folds": 2, "quick": True, "jobs": 1} | options
    scores = bench.run("fenet,bragcl,braingb,brainnetcnn", device="cuda", results="all", **options)
    assert len(scores)
    assert (scores["error"] == "").all()
    assert not scores["device"].str.contains("CPU").any()


@pytest.mark.parametrize("name", ["fenet", "gca", "spco", "ma-gcl", "cca-ssg", "bragcl"])
def test_untrained_encoder_matches_between_gpu_and_cpu(name):
    cohort = make_small_cohort(subject_count=50)
    split = PaperProtocol().get_splits(cohort, 0)[0]
    actual = predict_probabilities(make_method(name, epochs=0), cohort, split, device="cuda:0")
    expected = predict_probabilities(make_method(name, epochs=0), cohort, split)
    assert actual == pytest.approx(expected, abs=2e-3)
