"""Some of a job's members on the device, stepping through chunks under one program."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from neurotab.base.arrays import Floats, Ints
from neurotab.engine import setup
from neurotab.engine.feed import Feed
from neurotab.engine.program import Batches, Data, Fixed, program_for, split_joined
from neurotab.network.head import Head
from neurotab.network.recipe import Recipe
from neurotab.network.start import FROZEN


class Lane:
    """Holds the members' state between chunks. Every array has a leading `member` axis."""

    def __init__(
        self,
        recipes: Sequence[Recipe],
        head: Head,
        weights: Mapping[str, Floats],
        seeds: Ints,
        feed: Feed,
        device: Any,
    ) -> None:
        self._recipes, self._feed = recipes, feed
        self._frozen = {name: weight for name, weight in weights.items() if name in FROZEN}
        trained = {name: weight for name, weight in weights.items() if name not in FROZEN}
        on_cpu = device.platform == "cpu"
        self._structure = setup.build_structure(recipes[0], head, trained, feed.batch_size, on_cpu)
        settings = setup.build_settings(self._structure, recipes, list(trained))
        state = setup.build_state(self._structure, trained)
        fixed = Fixed(self._frozen, settings, seeds)
        self._state, self._fixed = jax.device_put((state, fixed), device)
        self._program = program_for(self._structure, device)
        self._executable: Any = None
        self._outputs: Any = None

    def start(self, chunk: int, rows: Ints, data: Data) -> None:
        """Begin chunk number `chunk`, on the batches `rows` (member, step, batch)."""
        steps = self._feed.steps
        numbers = np.arange(1, steps + 1, dtype=np.float32) + chunk * steps
        total = self._feed.chunks * steps
        paces = [setup.pace(recipe.optimiser, numbers, total) for recipe in self._recipes]
        batches = Batches(np.ascontiguousarray(rows.swapaxes(0, 1)), np.stack(paces, 1), numbers)
        arguments = (self._state, self._fixed, batches, data)
        if self._executable is None:
            self._executable = self._program.compile(*arguments)
        self._state, self._outputs = self._executable(*arguments)

    def wait(self) -> None:
        """Return once the chunk is done."""
        self._outputs.block_until_ready()

    def snapshot(self) -> tuple[dict[str, Floats], Floats]:
        """The weights, and the last chunk's outputs (member, row, output)."""
        # Copied, because the next chunk writes over the device's buffers.
        weights = {name: np.array(weight) for name, weight in self._state.weights.items()}
        outputs = np.asarray(self._outputs).swapaxes(0, 1)
        return (
            split_joined(self._structure, weights) | self._frozen,
            outputs.reshape(len(outputs), -1, outputs.shape[-1]),
        )
