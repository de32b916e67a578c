"""What tells one model from another, and one training table from another.

Neither hash takes in a clock or a file's name, so the same data and seed give the same of both.
"""

import hashlib
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass

import numpy as np

from neurotab.base.arrays import Floats
from neurotab.predictor.predictor import Predictor
from neurotab.table import Target, Typed

_DIGITS, _CUTOFF_DIGITS = 12, 4
# These follow from the table and the recipes, but know the order of its columns.
_BY_PLACE = {"encoders", "variable", "variables", "moved", "keys"}


def table_fingerprint(
    typed: Typed, target: Target, truth: Floats, weights: Floats, texts: Mapping[str, Floats]
) -> str:
    """Hash the rows as values, so that neither the format nor the order of columns counts.

    `texts` has the hashes of the cells of each column of text.
    """
    pairs = zip(typed.schema.variables, typed.values.T, strict=True)
    columns = sorted((v.column.name, v.label, v.levels, _checksum(cells)) for v, cells in pairs)
    columns += sorted((name, "", (), _checksum(cells)) for name, cells in texts.items())
    labels = (target.name, target.classes, len(truth), _checksum(truth), _checksum(weights))
    return _digest([repr((columns, labels)).encode()])


def _checksum(cells: Floats) -> int:
    # One bit pattern for every NaN, and one for both zeros.
    plain = cells + 0.0
    plain[np.isnan(plain)] = np.inf
    return zlib.crc32(plain.data)


def networks_id(predictor: Predictor, target: Target, fingerprint: str) -> str:
    """Hash what gives the scores."""
    return _digest(_pieces((predictor, target.positive, fingerprint)))


def with_cutoff_suffix(networks: str, cutoff: float) -> str:
    """Another cut-off makes other decisions from the same scores, so it extends the id.

    >>> with_cutoff_suffix("3f2a9c81d04e", 0.5), len(with_cutoff_suffix("3f2a9c81d04e", 0.2))
    ('3f2a9c81d04e', 17)
    """
    if cutoff == 0.5:
        return networks
    return f"{networks}-{_digest([float(cutoff).hex().encode()])[:_CUTOFF_DIGITS]}"


def _pieces(part: object) -> Iterator[bytes]:
    if isinstance(part, np.ndarray):
        yield part.tobytes()
    elif isinstance(part, tuple | list):
        for each in part:
            yield from _pieces(each)
    elif is_dataclass(part):
        for field in fields(part):
            if field.name not in _BY_PLACE:
                yield from _pieces(getattr(part, field.name))
    else:
        yield repr(part).encode()


def _digest(pieces: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()[:_DIGITS]
