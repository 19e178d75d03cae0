"""Training many networks, of which the unpromising are given up early (successive halving)."""

from collections import defaultdict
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


class Winner(NamedTuple):
    number: int
    layers: list[NDArray[np.float64]]
    table: pd.DataFrame


def _train_epoch(networks: Networks) -> None:
    with torch_threads(1):
        networks.train_epoch()


def race(
    data: Data, settings: list[tuple[Shape, Schedule]], *, max_epochs: int, patience: int, seed: int
) -> Winner:
    """The network with the least validation loss, and for all their settings, loss and epochs."""
    table = pd.DataFrame([shape._asdict() | schedule._asdict() for shape, schedule in settings])
    losses, epochs = np.full(len(settings), np.inf), np.zeros(len(settings), dtype=int)
    alike, running = defaultdict(list), list[tuple[NDArray[np.intp], Networks]]()
    for number, (shape, _) in enumerate(settings):
        alike[shape].append(number)
    for shape, members in alike.items():
        at_once = (
            _GROUP_ACTIVATIONS // (shape.hidden_units * shape.batch_size)
            if data.train.is_cpu
            else len(members)
        )
        for part in spans(len(members), at_once):
            networks = Networks.start(
                data, shape, [settings[n][1] for n in members[part]], seed + len(running)
            )
            running.append((np.array(members[part]), networks))

    best, layers, field = -1, list[NDArray[np.float64]](), len(settings)
    with progress(f"Training {len(settings):,} networks" if len(settings) > 1 else None), torch_threads(1):
        for epoch in range(1, max_epochs + 1):
            parallel_map(_train_epoch, [networks for _, networks in running])
            for numbers, networks in running:
                record = losses[best] if best >= 0 else np.inf
                losses[numbers], epochs[numbers] = networks.state["best_loss"].cpu().numpy(), epoch
                if losses[numbers].min() < record:
                    row = int(losses[numbers].argmin())
                    best, layers = numbers[row], networks.export(row)
            bar = np.inf
            if epoch in _CUTS:
                field = min(max(int(field * _KEPT_SHARE), _FINALISTS), field)
                bar = np.sort(losses)[field - 1]
            going = [
                (
                    numbers,
                    networks,
                    (losses[numbers] <= bar)
                    & (epoch - networks.state["best_epoch"].cpu().numpy() < patience),
                )
                for numbers, networks in running
            ]
            for _, networks, rows in going:
                if not rows.all():
                    networks.keep(rows)
            if not (
                running := [(numbers[rows], networks) for numbers, networks, rows in going if rows.any()]
            ):
                break
    if best < 0:
        raise InputError("The network's loss never became finite; lower its learning_rate.")
    return Winner(int(best), layers, table.assign(validation_loss=losses, epochs=epochs))
