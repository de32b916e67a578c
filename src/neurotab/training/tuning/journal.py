"""A folder with one file for each finished pack of trials, from which a killed search resumes."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from neurotab.base.errors import OutputError
from neurotab.base.files import atomic_write
from neurotab.training.dataset import Dataset
from neurotab.training.tuning.space import Space
from neurotab.training.tuning.trials import Trial


def fingerprint(whole: Dataset, searched: Dataset, space: Space, seed: int) -> str:
    """Differs if anything does that a trial's result depends on."""
    facts = (version("neurotab"), whole.schema, whole.target, space, space.distributions, seed)
    digest = hashlib.sha256(repr((*facts, len(whole.source))).encode(errors="backslashreplace"))
    for rows in (whole.sample.rows, searched.sample.rows):
        for array in (rows.values, rows.truth, rows.weights, rows.folds):
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:24]


@dataclass(frozen=True)
class Journal:
    """The files of one search. Those of other searches in the folder are never read or changed."""

    folder: Path | None  # None keeps nothing
    fingerprint: str

    def prepare(self) -> None:
        """Make the folder, or say at once why not."""
        try:
            if self.folder is not None:
                self.folder.mkdir(exist_ok=True)
        except OSError as error:
            raise OutputError(
                f"Cannot keep the search's journal in the folder {self.folder}: {error.strerror}."
            ) from None

    def read(self) -> tuple[dict[int, list[Trial]], float]:
        """The packs by number, and the seconds that were spent on them."""
        packs: dict[int, list[Trial]] = {}
        seconds = 0.0
        if self.folder is None:
            return packs, seconds
        for path in self.folder.glob(f"{self.fingerprint}-*.trials"):
            # A file that was damaged after it was written only costs its trials.
            with suppress(SafetensorError, OSError, ValueError, KeyError, TypeError):
                number, trials, spent = _read(path)
                packs[number], seconds = trials, max(seconds, spent)
        return packs, seconds

    def write(self, number: int, trials: Sequence[Trial], seconds: float) -> None:
        """Put a pack on disk, whole or not at all."""
        if self.folder is None:
            return
        arrays = {
            str(index): np.ascontiguousarray(trial.predictions)
            for index, trial in enumerate(trials)
            if trial.predictions is not None
        }
        listed = [vars(trial) | {"predictions": None} for trial in trials]
        header = json.dumps({"number": number, "seconds": seconds, "trials": listed})
        with atomic_write(self.folder / f"{self.fingerprint}-{number:05}.trials") as stream:
            stream.write(save(arrays, {"pack": header}))

    def remove(self) -> None:
        """Delete this search's files, half-written ones too, and the folder if it is then empty."""
        if self.folder is not None:
            with suppress(OSError):
                for path in self.folder.glob(f"*{self.fingerprint}-*"):
                    path.unlink()
                self.folder.rmdir()


def _read(path: Path) -> tuple[int, list[Trial], float]:
    with safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["pack"])
        trials = [
            Trial(**keys | {"predictions": file.get_tensor(str(index))})
            if keys["state"] == "finished"
            else Trial(**keys)
            for index, keys in enumerate(header["trials"])
        ]
    return header["number"], trials, header["seconds"]
