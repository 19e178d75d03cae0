"""Training many networks, of which the unpromising are given up early (successive halving)."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from methbridge._runtime.device import torch_threads
from methbridge._runtime.errors import InputError
from methbridge._runtime.parallel import parallel_map
from methbridge.classify._mlp.networks import Data, Networks, Schedule, Shape
from methbridge.matrix.blocks import spans

# After epochs 1, 3, 9 and 27 a fifth of the networks go on, and never fewer than this.
_CUTS, _KEPT_SHARE, _FINALISTS = (1, 3, 9, 27), 0.2, 8
# So many activations of a batch still fit the CPU's cache.
_GROUP_ACTIVATIONS = 2**18
Settings = list[tuple[Shape, Schedule]]


class Winner(NamedTuple):
    number: int
    layers: list[NDArray[np.float64]]
    table: pd.DataFrame


class _Stage(NamedTuple):
    """What became of some networks by a cut. `networks` has those still `going`."""

    losses: NDArray[np.float64]
    epochs: NDArray[np.intp]
    best_layers: list[NDArray[np.float64]]
    going: NDArray[np.intp]
    networks: Networks


def _train(data: Data, networks: Networks, last_epoch: int, patience: int) -> _Stage:
    """A task may run twice on a cluster, so it leaves its input as it was."""
    networks = deepcopy(networks)
    going, layers = np.arange(len(networks)), []
    losses, epochs = np.full(len(going), np.inf), np.zeros(len(going), dtype=np.intp)
    with torch_threads(1):
        while len(going) and networks.epoch < last_epoch:
            networks.train_epoch(data)
            record = losses.min()
            losses[going], epochs[going] = networks.state["best_loss"].cpu().numpy(), networks.epoch
            if losses.min() < record:
                layers = networks.export(int(losses[going].argmin()))
            improving = networks.epoch - networks.state["best_epoch"].cpu().numpy() < patience
            networks.keep(improving)
            going = going[improving]
    return _Stage(losses, epochs, layers, going, networks)


def _groups(data: Data, settings: Settings, seed: int) -> Iterator[tuple[NDArray[np.intp], Networks]]:
    """The networks that train side by side, with their places in `settings`."""
    alike, seeds = defaultdict(list), itertools.count(seed)
    for number, (shape, _) in enumerate(settings):
        alike[shape].append(number)
    for shape, members in alike.items():
        fitting = _GROUP_ACTIVATIONS // (shape.hidden_units * shape.batch_size)
        for part in spans(len(members), fitting if data.train.values.is_cpu else len(members)):
            schedules = [settings[number][1] for number in members[part]]
            yield np.array(members[part]), Networks.start(data, shape, schedules, next(seeds))


def successive_halving(
    data: Data, settings: Settings, *, max_epochs: int, patience: int, seed: int
) -> Winner:
    """The network with the least validation loss, and for all their settings, loss and epochs."""
    losses, epochs = np.full(len(settings), np.inf), np.zeros(len(settings), dtype=int)
    best, layers, field = -1, list[NDArray[np.float64]](), len(settings)
    with torch_threads(1):
        running = list(_groups(data, settings, seed))
        for cut in (*(cut for cut in _CUTS if cut < max_epochs), max_epochs):
            train = partial(_train, data, last_epoch=cut, patience=patience)
            doing = f"Training {field:,} networks, up to epoch {cut}" if field > 1 else None
            groups = [networks for _, networks in running]
            stages = parallel_map(train, groups, doing, remote=data.train.values.is_cpu and len(groups) > 1)
            for (numbers, _), stage in zip(running, stages, strict=True):
                if stage.losses.min() < losses.min():
                    best, layers = numbers[stage.losses.argmin()], stage.best_layers
                losses[numbers], epochs[numbers] = stage.losses, stage.epochs
            field = min(max(int(field * _KEPT_SHARE), _FINALISTS), field)
            bar, finished, running = np.sort(losses)[field - 1], running, []
            for (numbers, _), stage in zip(finished, stages, strict=True):
                if (good := stage.losses[stage.going] <= bar).any():
                    stage.networks.keep(good)
                    running.append((numbers[stage.going[good]], stage.networks))
    if best < 0:
        raise InputError("The network's loss never became finite; lower its learning_rate.")
    table = pd.DataFrame([shape._asdict() | schedule._asdict() for shape, schedule in settings])
    return Winner(int(best), layers, table.assign(validation_loss=losses, epochs=epochs))
