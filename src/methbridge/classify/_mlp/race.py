"""Training many networks, of which the unpromising are given up early (successive halving)."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from methbridge.classify._mlp.networks import Data, Networks, Schedule, Shape
from methbridge.core.blocks import spans
from methbridge.core.device import torch_threads
from methbridge.core.errors import InputError
from methbridge.core.parallel import parallel_map
from methbridge.core.progress import progress

# After epochs 1, 3, 9 and 27 a fifth of the networks go on, and never fewer than this.
_CUTS, _KEPT_SHARE, _FINALISTS = (1, 3, 9, 27), 0.2, 8
# So many activations of a batch still fit the CPU's cache.
_GROUP_ACTIVATIONS = 2**18
Settings = list[tuple[Shape, Schedule]]


class Winner(NamedTuple):
    number: int
    layers: list[NDArray[np.float64]]
    table: pd.DataFrame


def _train_epoch(networks: Networks) -> None:
    with torch_threads(1):
        networks.train_epoch()


def _groups(data: Data, settings: Settings, seed: int) -> Iterator[tuple[NDArray[np.intp], Networks]]:
    """The networks that train side by side, with their places in `settings`."""
    alike, seeds = defaultdict(list), itertools.count(seed)
    for number, (shape, _) in enumerate(settings):
        alike[shape].append(number)
    for shape, members in alike.items():
        fitting = _GROUP_ACTIVATIONS // (shape.hidden_units * shape.batch_size)
        for part in spans(len(members), fitting if data.train.is_cpu else len(members)):
            schedules = [settings[number][1] for number in members[part]]
            yield np.array(members[part]), Networks.start(data, shape, schedules, next(seeds))


def race(data: Data, settings: Settings, *, max_epochs: int, patience: int, seed: int) -> Winner:
    """The network with the least validation loss, and for all their settings, loss and epochs."""
    losses, epochs = np.full(len(settings), np.inf), np.zeros(len(settings), dtype=int)
    best, layers, field = -1, list[NDArray[np.float64]](), len(settings)
    with progress(f"Training {field:,} networks" if field > 1 else None), torch_threads(1):
        running = list(_groups(data, settings, seed))
        while running:
            parallel_map(_train_epoch, [networks for _, networks in running], mutates=True)
            for numbers, networks in running:
                record, epoch = losses.min(), networks.epoch
                losses[numbers], epochs[numbers] = networks.state["best_loss"].cpu().numpy(), epoch
                if losses.min() < record:
                    row = int(losses[numbers].argmin())
                    best, layers = numbers[row], networks.export(row)
            if epoch in _CUTS:
                field = min(max(int(field * _KEPT_SHARE), _FINALISTS), field)
            bar, finished, running = np.sort(losses)[field - 1], running, []
            for numbers, networks in finished if epoch < max_epochs else []:
                going = epoch - networks.state["best_epoch"].cpu().numpy() < patience
                going &= (losses[numbers] <= bar) | (epoch not in _CUTS)
                if going.any():
                    networks.keep(going)
                    running.append((numbers[going], networks))
    if best < 0:
        raise InputError("The network's loss never became finite; lower its learning_rate.")
    table = pd.DataFrame([shape._asdict() | schedule._asdict() for shape, schedule in settings])
    return Winner(int(best), layers, table.assign(validation_loss=losses, epochs=epochs))
