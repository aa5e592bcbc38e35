"""The model card, and the outputs of `predict` that depend on cross-validation."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import SERIAL, make_small_cohort
from writers import write_cohort

import bench
from bench.datasets.builtin.synthetic import make_synthetic_raw_cohort
from bench.models import validation

COHORT = make_small_cohort(subject_count=400, roi_count=16, timepoint_count=64)
TRAINING, NEW = COHORT[:40], COHORT[200:]


@pytest.fixture(scope="module")
def model():
    return bench.fit("correlation-lr", COHORT[:200])


def test_sets_cover_new_subjects(model):
    table = bench.predict(model, NEW)
    assert list(table)[3:] == ["prediction_set", "atypical"]
    for label in (0, 1):
        assert (
            0.83
            < table["prediction_set"][NEW.labels == label].str.contains(str(label)).mean()
            < 0.97
        )
    assert table["atypical"].mean() < 0.06


def test_intervals_cover_new_subjects():
    cohort = bench.load_cohort("synthetic", target="score")
    table = bench.predict(bench.fit("correlation-lr", cohort[:60]), cohort[60:])
    assert list(table) == ["subject", "prediction", "lower", "upper", "atypical"]
    is_covered = (table["lower"] < cohort.labels[60:]) & (cohort.labels[60:] < table["upper"])
    assert 0.8 < is_covered.mean() < 1


def test_card_scores_equal_those_of_run():
    bench.fit("correlation-lr", TRAINING, "model")
    card = bench.load_model("model").card
    bench.run("correlation-lr", TRAINING, labels=1, seeds=1, **SERIAL)
    expected = bench.table().set_index("metric")
    for name, score in card.scores.items():
        values = expected.loc[name, ["mean", "ci_low", "ci_high"]].tolist()
        assert [score.mean, score.low, score.high] == pytest.approx(values, abs=0.051)
    assert "auc" in card.scores
    assert "40 subjects (20 patients, 20 controls)" in card.cohort


def test_skip_cross_validation_keeps_probabilities(model, capsys):
    skipped = bench.fit("correlation-lr", COHORT[:200], skip_cross_validation=True)
    table = bench.predict(skipped, NEW[:5])
    assert "lacks `prediction_set`. Cross-validation: skipped" in capsys.readouterr().err
    assert table.equals(bench.predict(model, NEW[:5]).drop(columns="prediction_set"))
    assert not skipped.card.scores


def test_fit_states_cost_of_network_and_prints_card(command, tmp_path):
    raw_cohort = make_synthetic_raw_cohort(subject_count=20, roi_count=8, timepoint_count=32)
    manifest, _ = write_cohort(tmp_path, raw_cohort.records, "npy")
    result = command(f"fit --method meanmlp --set epochs=1 --dataset {manifest} --out model")
    assert "5 further fits" in result.err
    assert "--skip-cross-validation omits" in result.err
    assert result.out.strip() == str(bench.load_model("model").card)
    assert "AUC" in result.out


def test_fit_rejects_skip_cross_validation_for_encoder():
    with pytest.raises(bench.BenchError, match="has no effect"):
        bench.fit("fenet", TRAINING, pretrain_only=True, skip_cross_validation=True)


@pytest.mark.parametrize(
    ("patient_count", "names"), [(8, "patients"), (2, "controls and patients")]
)
def test_small_class_is_in_every_set(patient_count, names):
    cohort = TRAINING[(TRAINING.labels == 0) | (np.arange(40) < 2 * patient_count)]
    card = bench.fit("correlation-lr", cohort, "model").card
    with pytest.warns(bench.BenchWarning, match=f"Every prediction set includes {names}:"):
        assert bench.predict("model", NEW[:20])["prediction_set"].str.contains("1").all()
    assert f"includes {names}:" in str(card)


def test_predict_names_thresholds_and_warns_of_new_site(model, capsys):
    cohort = replace(NEW[:4], scans=replace(NEW.scans[:4], site=np.full(4, "East")))
    with pytest.warns(bench.DistributionShiftWarning, match=r"not guaranteed at a new site \(East"):
        bench.predict(model, cohort)
    messages = capsys.readouterr().err
    assert "decision threshold is 0.5" in messages
    assert f"exceeds {model.outlier_reference['threshold']:.2f}, as 2%" in messages


def test_subject_is_atypical_if_any_scan_is(model):
    signals = NEW.scans.signals[:4].copy()
    signals[1, ::16] += 12
    cohort = bench.make_cohort(signals, subject=["a", "a", "b", "b"], session=[1, 2, 1, 2])
    assert bench.predict(model, cohort)["atypical"].tolist() == [True, False]
    per_scan = bench.predict(model, cohort, per_scan=True)
    assert list(per_scan)[3:] == ["scan", "prediction_set", "atypical"]
    assert per_scan["atypical"].tolist() == [False, True, False, False]


class FullCohortMethod(bench.Method):
    def fit(self, train, validation=None):
        self.state["last_label"] = train.labels[[39]]

    def predict_proba(self, scans):
        return np.full(len(scans), 0.5)


def test_failed_fold_keeps_model():
    with pytest.warns(bench.BenchWarning, match="Cross-validation failed in fold 0.*IndexError"):
        model = bench.fit(FullCohortMethod, TRAINING)
    assert list(bench.predict(model, NEW[:2]))[3:] == ["atypical"]


def test_model_without_card_predicts(model, tmp_path, capsys):
    replace(model, outlier_reference={}).save("model")
    path = tmp_path / "model/model.json"
    document = json.loads(path.read_text())
    del document["card"], document["calibration"]
    path.write_text(json.dumps(document))
    assert list(bench.predict("model", NEW[:2])) == ["subject", "probability", "prediction"]
    assert "earlier release and has no card" in capsys.readouterr().err


def test_borrowing_model_cross_validates_with_source_and_stores_no_path(tmp_path, monkeypatch):
    manifests, jobs, execute_job = [], [], validation.execute_job
    for seed in range(2):
        records = make_synthetic_raw_cohort(subject_count=20, seed=seed).records
        (tmp_path / f"lab{seed}").mkdir()
        manifests.append(write_cohort(tmp_path / f"lab{seed}", records, "npy")[0])
    monkeypatch.setattr(
        validation, "execute_job", lambda job, *args: jobs.append(job) or execute_job(job, *args)
    )
    model = bench.fit(
        "correlation-lr", manifests[0], "model", borrow=manifests[1], shared_ids="different"
    )
    assert [len(job.fits[0].borrowing.models) for job in jobs] == [1] * 5
    for path in (tmp_path / "model").iterdir():
        content = path.read_bytes()
        assert not any(text.encode() in content for text in (tmp_path.name, "lab1", "s0001"))
    for sketch in (model.sketch, model.source_sketches[0].arrays):
        assert (np.diff(sketch["scans"]) > 0).all()
