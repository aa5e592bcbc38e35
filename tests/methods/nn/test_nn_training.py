"""The training loop. Untrained encoders also score well, so scores cannot show that it works."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import NETWORKS, make_method, make_small_cohort
from hypothesis import given
from hypothesis import strategies as st

from bench.methods.nn import training
from bench.methods.nn.base import BaseNeuralMethod
from bench.methods.nn.precision import has_fast_bfloat16
from bench.methods.probe.base import BaseProbeMethod
from bench.planning.plan import QUICK_EPOCH_FRACTION

COHORT = make_small_cohort(16, 8, 32, effect=2.0)
LABELLED = COHORT.select_labelled(np.arange(16))


def train_method(name, effort=1.0, cohort=COHORT, **settings):
    """Run the stages that train the network, which exclude the linear probe."""
    method = make_method(name, effort, **settings)
    method.pretrain(cohort.scans)
    if not isinstance(method, BaseProbeMethod):
        method.fit(cohort.select_labelled(np.arange(len(cohort))))
    return method


def select_settings(name, **settings):
    """Return those of `settings` that the method `name` declares."""
    return {key: settings[key] for key in settings.keys() & make_method(name).settings.keys()}


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", NETWORKS)
def test_training_reduces_loss(name, precision):
    """The control has a learning rate of 0, since some objectives get harder during training."""
    settings = select_settings(name, precision=precision, epochs=10, tuning_epochs=10)
    settings |= select_settings(name, width=32, heads=1, window=10, crop=14, walk_length=2)
    if name in ("brainnetcnn", "bragcl"):  # their losses are too noisy for ten steps on 16 scans
        settings |= {"epochs": 20, "cohort": make_small_cohort(effect=2.0)}
    curves = train_method(name, **settings).curves
    control = train_method(name, **settings, **select_settings(name, rate=0, tuning_rate=0)).curves
    assert curves
    for stage, curve in curves.items():
        assert np.mean(curve[-5:]) < np.mean(control[stage][-5:])


@pytest.mark.parametrize("name", NETWORKS)
def test_training_computes_gradient_of_every_parameter(name, monkeypatch):
    max_gradients, load_network = {}, BaseNeuralMethod.load_network

    def load_network_with_hooks(self, scans):
        network = load_network(self, scans)
        for key, parameter in network.named_parameters():
            max_gradients.setdefault(key, 0)

            def record_gradient(grad, key=key):
                max_gradients[key] = max(max_gradients[key], grad.abs().max())

            parameter.register_hook(record_gradient)
        return network

    monkeypatch.setattr(BaseNeuralMethod, "load_network", load_network_with_hooks)
    train_method(name, **select_settings(name, precision="float32", epochs=4, tuning_epochs=2))
    assert max_gradients
    assert [key for key, gradient in max_gradients.items() if gradient < 1e-6] == []


@pytest.mark.parametrize("name", NETWORKS)
def test_quick_schedule_covers_every_phase(name, monkeypatch):
    def record_schedule(effort):
        steps = []

        def record_step(trainer, batch_size):
            attributes = ("phase", "update_index", "is_fine_tuning")
            phase = [getattr(trainer.network, attribute, None) for attribute in attributes]
            steps.append((str(phase), trainer.learning_rate))

        monkeypatch.setattr(training._Trainer, "run_step", record_step)
        # A tenth of BolT's 20 epochs is too coarse a sample of its one-cycle schedule.
        train_method(name, effort, **({"epochs": 600} if name == "bolt" else {}))
        return zip(*steps, strict=True)

    quick_phases, quick_rates = record_schedule(QUICK_EPOCH_FRACTION)
    full_phases, full_rates = record_schedule(1)
    assert len(full_phases) == 10 * len(quick_phases)
    assert set(quick_phases) == set(full_phases)
    assert quick_rates[0] == full_rates[0]
    assert quick_rates[-1] == pytest.approx(full_rates[-1], rel=0.1)
    assert len(set(quick_phases)) == {"bragcl": 3, "spco": 10, "gate": 2}.get(name, 1)


@given(st.integers(1, 2000), st.integers(1, 200))
def test_compute_batch_sizes_is_balanced_and_complete(row_count, max_size):
    sizes = training.compute_batch_sizes(row_count, max_size)
    assert sum(sizes) == row_count
    assert max(sizes) <= min(max_size, min(sizes) + 1)


def test_run_training_reshuffles_all_scans_each_epoch():
    method, indices = make_method("meanmlp", epochs=2, batch_size=7), []
    network = method.load_network(COHORT.scans)
    compute_loss = network.compute_loss

    def record_indices(batch):
        indices.extend(batch.indices.tolist())
        return compute_loss(batch)

    network.compute_loss = record_indices
    training.run_training(network, method.compute_labelled_inputs(LABELLED), method.schedule)
    assert sorted(indices[:16]) == sorted(indices[16:]) == list(range(16))
    assert indices[:16] != indices[16:]


def test_fit_restores_epoch_with_lowest_validation_loss():
    cohort, method = make_small_cohort(effect=0.0), make_method("meanmlp", epochs=60)
    validation = cohort.select_labelled(np.arange(20, 40))
    method.fit(cohort.select_labelled(np.arange(20)), validation)
    curve, probabilities = method.curves["validation"], method.predict_proba(validation.scans)
    log_loss = -np.log(np.where(validation.labels, probabilities, 1 - probabilities)).mean()
    assert min(curve) < curve[-1] - 0.01
    assert log_loss == pytest.approx(min(curve), abs=1e-4)


def test_training_raises_on_non_finite_loss():
    with pytest.raises(training.DivergedError, match="diverged: the loss is not finite"):
        train_method("fenet", 0.1, rate=1e12)


@pytest.mark.parametrize(("name", "rate"), [("braingb", 10), ("meanmlp", 1000), ("fenet", 0.3)])
def test_training_raises_on_finite_exploding_loss(name, rate):
    with pytest.raises(training.DivergedError, match="lower the learning rate"):
        train_method(name, QUICK_EPOCH_FRACTION, rate=rate)


def test_has_fast_bfloat16_matches_cpu_flags():
    cpuinfo = Path("/proc/cpuinfo")
    if not cpuinfo.exists():
        pytest.skip("needs Linux")
    assert has_fast_bfloat16("cpu") == ("avx512_bf16" in cpuinfo.read_text())


def test_training_preserves_global_generator_state():
    state = torch.get_rng_state()
    train_method("bnt", 0.01)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("name", [name for name in NETWORKS if make_method(name).has_pretraining])
def test_pretrain_with_zero_epochs_keeps_initial_weights(name):
    method = make_method(name, epochs=0)
    method.pretrain(COHORT.scans)
    expected = dict(make_method(name).load_network(COHORT.scans).state_dict())
    torch.testing.assert_close(method.get_tensor_group("network"), expected, rtol=0, atol=0)
    method.effort = QUICK_EPOCH_FRACTION
    method.fit(LABELLED)
    assert method.predict_proba(COHORT.scans).std() > 0
