"""Single-threaded time per epoch of BNT, BrainNetCNN and BolT, compared with the `ml4fmri` package.

    pip install --no-deps ml4fmri==1.1.0
    python benchmarks/ml4fmri_epochs.py --dataset abide

Both implementations train on the same inputs with the same batch size, and BolT on equally long
crops. Their epochs are interleaved, so that both run under the same system load. `ml4fmri` trains
in float32 without mixup. The last line compares the two BolT networks with equal weights.
"""

import statistics
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import typer
from ml4fmri.models import BNT, BolT, BrainNetCNN
from training import iter_dense_epochs, prepare_network

import bench
from bench.datasets.scans import Labelled
from bench.execution.devices import retain_freed_memory

MODELS = {"bnt": BNT, "brainnetcnn": BrainNetCNN, "bolt": BolT}


def iter_ml4fmri_epochs(name: str, labelled: Labelled) -> Iterator[None]:
    method, network = prepare_network(name, labelled, "cpu", "float32")
    (inputs,) = method.compute_inputs(labelled.scans).values()
    labels = torch.from_numpy(labelled.labels)
    model = MODELS[name](labelled.scans.rois, 2).train()
    optimizer = model.get_optimizer()
    while True:
        for indices in torch.randperm(len(labels)).split(method.batch_size):
            optimizer.zero_grad()
            batch = network.sample_crops(inputs[indices]) if name == "bolt" else inputs[indices]
            _, outputs = model(batch)
            loss, _ = model.compute_loss(outputs, labels[indices].long())
            loss.backward()
            optimizer.step()
        yield None


@torch.no_grad()
def copy_bolt_weights(network: Any, model: Any) -> None:
    """Copy our `network` into the `model` of ml4fmri, and correct its mask of the scan's end."""
    model.clsToken.copy_(network.class_token)
    modules = [(model.encoder_postNorm, network.norm), (model.classifierHead, network.head)]
    for block, layer in zip(model.blocks, network.layers, strict=True):
        transformer, attention = block.transformer, block.transformer.attention
        modules += [
            (transformer.attn_norm, layer.attention_norm),
            (transformer.mlp_norm, layer.mlp_norm),
            (transformer.mlp.net[0], layer.expand),
            (transformer.mlp.net[3], layer.contract),
            (attention.q, layer.query),
            (attention.proj, layer.merge),
        ]
        attention.kv.weight.copy_(torch.cat([layer.key.weight, layer.value.weight]))
        attention.kv.bias.chunk(2)[1].copy_(layer.value.bias)
        attention.cls_bias_self.copy_(layer.class_key_bias[:, :1, None])
        attention.cls_bias_sequence_up.copy_(layer.class_query_bias[:, None])
        if not layer.is_last:
            attention.cls_bias_sequence_down.copy_(layer.class_key_bias[:, 1:, None])
            attention.relative_position_bias_table.copy_(layer.lag_bias.T.flip(0))
        block.mask_right[..., 1:] = block.mask_left[..., 1:].flip(0, 2)
    for destination, source in modules:
        destination.load_state_dict(source.state_dict())


@torch.no_grad()
def compare_bolt_outputs(labelled: Labelled) -> float:
    """Return the largest difference between the class tokens of both implementations."""
    method, network = prepare_network("bolt", labelled, "cpu", "float32")
    model, x = BolT(labelled.scans.rois, 2).eval(), method.compute_inputs(labelled.scans[:2])["x"]
    copy_bolt_weights(network, model)
    return float((network.compute_class_tokens(x) - model(x)[1]["cls"]).abs().max())


def measure_next_epoch(epochs: Iterator[object]) -> float:
    start = time.process_time()
    next(epochs)
    return time.process_time() - start


def main(
    dataset: str = "abide", scans: int = 112, repeats: int = 5, methods: str = ",".join(MODELS)
) -> None:
    torch.set_num_threads(1)
    retain_freed_memory()
    labelled = bench.load_cohort(dataset).select_labelled(np.arange(scans))
    print("| Method | ml4fmri (ms) | Ours (ms) | Speed-up | Ours, float32 (ms) | Speed-up |")
    print("|---" * 6 + "|")
    for name in methods.split(","):
        iterators = [iter_ml4fmri_epochs(name, labelled)]
        iterators += [
            iter_dense_epochs(name, labelled, "cpu", precision) for precision in ("auto", "float32")
        ]
        _warm_up, *rounds = [list(map(measure_next_epoch, iterators)) for _ in range(1 + repeats)]
        baseline_seconds, *medians = map(statistics.median, zip(*rounds, strict=True))
        columns = " | ".join(
            f"{1e3 * seconds:.0f} | {baseline_seconds / seconds:.1f}×" for seconds in medians
        )
        print(f"| {name} | {1e3 * baseline_seconds:.0f} | {columns} |", flush=True)
    print(f"\nLargest difference of BolT's class tokens: {compare_bolt_outputs(labelled):.1e}")


if __name__ == "__main__":
    typer.run(main)
