"""The `.ntab` file: safetensors, with the model's description as JSON in its metadata."""

import hashlib
import json
import shlex
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter

from neurotab.base.errors import ModelFileError
from neurotab.base.files import PathLike, atomic_write
from neurotab.base.limits import MAX_MODEL_BYTES, MAX_MODEL_HEADER_BYTES
from neurotab.base.urls import refuse_url
from neurotab.model.migrations import FORMAT_VERSION, upgrade
from neurotab.model.public import public
from neurotab.model.trained import TrainedModel

# One key, because safetensors keeps metadata in no fixed order.
_KEY = "neurotab"


@cache
def _adapter() -> TypeAdapter[tuple[TrainedModel]]:
    # Inside a tuple, as pydantic takes no config for a bare dataclass.
    return TypeAdapter(tuple[TrainedModel], config=ConfigDict(ser_json_inf_nan="constants"))


def _checksum(description: str, tensors: Mapping[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256(description.encode())
    for key in sorted(tensors):
        digest.update(f"{key} {tensors[key].dtype} {tensors[key].shape}".encode())
        digest.update(tensors[key].data)
    return digest.hexdigest()


def save_model(model: TrainedModel, path: PathLike) -> None:
    """Write the model. If that fails, a file already at `path` stays as it was."""
    tensors: dict[str, NDArray[Any]] = {}
    description = _adapter().dump_json((public(model),), context=tensors).decode()[1:-1]
    header = {
        "format": FORMAT_VERSION,
        "sha256": _checksum(description, tensors),
        "model": description,
    }
    text = json.dumps(header, ensure_ascii=False)
    # safetensors escapes the text once more.
    if len(json.dumps(text)) > MAX_MODEL_HEADER_BYTES:
        raise ModelFileError(
            f"Cannot save {path}: its columns and categories take over "
            f"{MAX_MODEL_HEADER_BYTES // 10**6} MB to list. Use --ignore on the largest."
        )
    with atomic_write(path, "a model") as stream:
        stream.write(safetensors.numpy.save(tensors, {_KEY: text}))


def lost_cutoff_notes(model: TrainedModel, path: PathLike) -> list[str]:
    """A note, if saving `model` at `path` would drop a cut-off that someone chose."""
    if model.has_chosen_cutoff or not Path(path).is_file():
        return []
    try:
        earlier = load_model(path)
    except ModelFileError:
        return []
    if not earlier.has_chosen_cutoff:
        return []
    again = f"neurotab threshold {shlex.quote(str(path))}"
    again += f" {earlier.aim.flags if earlier.aim else '...'} -o {shlex.quote(str(path))}"
    remedy = (
        f"decides at 0.5. To choose again, run `{again}`" if model.target.positive else "has none"
    )
    return [
        f"The model that was in {path} had a chosen cut-off of {earlier.cutoff:.4g}, and the new "
        f"one {remedy}. `neurotab retrain` replaces a model and keeps such choices."
    ]


def load_model(path: PathLike) -> TrainedModel:
    """Read a model. Nothing in the file is executed."""
    refuse_url(path, "the model")
    _check_size(Path(path))
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})[_KEY])
            version = header["format"]
            if type(version) is not int or version < 1:
                raise ValueError("there is no such format")
            if version > FORMAT_VERSION:
                raise ModelFileError(
                    f"{path} was saved by a newer neurotab (format {version}; this one "
                    f"reads up to {FORMAT_VERSION}). Upgrade neurotab to open it."
                )
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if _checksum(header["model"], tensors) != header["sha256"]:
            raise ValueError("the checksum differs")
        description = upgrade(header["model"], version)
        (model,) = _adapter().validate_json(f"[{description}]", context=tensors)
        if not model.is_valid():
            raise ValueError("the parts do not fit together")
    except ModelFileError:
        raise
    except Exception as error:
        # Altered contents can fail in any library, in any way. All of it has the one remedy.
        raise _unreadable(path) from error
    return model


def _unreadable(path: PathLike) -> ModelFileError:
    return ModelFileError(
        f"{path} is damaged, or is not a neurotab model. Copy it again from where it came, "
        "or make one with: neurotab train DATA --target COLUMN -o MODEL.ntab"
    )


def _check_size(path: Path) -> None:
    try:
        with path.open("rb") as stream:
            header_bytes = int.from_bytes(stream.read(8), "little")
        size = path.stat().st_size
    except OSError as error:
        raise ModelFileError(f"Cannot open the model {path}: {error.strerror}.") from None
    if header_bytes > size:
        raise _unreadable(path)
    if header_bytes > MAX_MODEL_HEADER_BYTES or size > MAX_MODEL_BYTES:
        raise ModelFileError(
            f"{path} is past the limits for a model: {MAX_MODEL_BYTES // 10**9} GB in all, "
            f"with a header of {MAX_MODEL_HEADER_BYTES // 10**6} MB."
        )
