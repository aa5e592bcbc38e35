from torch.utils.tensorboard import SummaryWriter

import bench

writers = {}


def log_epoch(event: bench.EpochEvent) -> None:
    directory = f"logs/{event.key}/seed-{event.seed}-fold-{event.fold}"
    if directory not in writers:
        writers[directory] = SummaryWriter(directory)
    for name, loss in event.losses.items():
        writers[directory].add_scalar(f"{event.stage}/{name}", loss, event.epoch)
    if event.epoch == event.epoch_count:
        writers.pop(directory).close()
