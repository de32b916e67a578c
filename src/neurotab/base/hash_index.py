"""Finding many 64-bit hashes at once among known ones, in NumPy or in an ONNX graph."""

from functools import cached_property
from typing import Any

import numpy as np

from neurotab.base.arrays import Array, Ints, Namespace

_MANY = 2000
_MOST_BUCKET_BITS = 20


class HashIndex:
    """Numbers the known hashes from 1, and gives 0 for any other.

    >>> HashIndex(np.array([-7, 2, 40])).find(np, np.array([40, 3, -7])).tolist()
    [3, 0, 1]
    """

    def __init__(self, known: Ints) -> None:
        """`known` is int64, rising, and spread evenly over all such numbers."""
        self._known = known
        self._ended = np.append(known, np.iinfo(np.int64).max)
        self._bits = min(len(known).bit_length() + 3, _MOST_BUCKET_BITS)

    def find(self, xp: Namespace, hashes: Array) -> Array:
        """(hash,) -> (hash,)."""
        if xp is not np:
            return xp.look_up(hashes, self._known)
        known = self._ended
        places: Any
        if len(hashes) < _MANY:
            places = known.searchsorted(hashes)
        else:
            # The first bits lead to within a step or two.
            places = self._buckets.take(self._bucket(hashes))
            short = np.flatnonzero(known.take(places) < hashes)
            while short.size:
                places[short] += 1
                short = short[known.take(places[short]) < hashes[short]]
        return (places + 1) * (known.take(places) == hashes)

    @cached_property
    def _buckets(self) -> Ints:
        """For each value of the first bits, the place of the first hash that has no less."""
        sizes = np.bincount(self._bucket(self._known), minlength=1 << self._bits)
        firsts: Ints = (sizes.cumsum() - sizes).astype(np.int32)
        return firsts

    def _bucket(self, hashes: Ints) -> Ints:
        buckets: Ints = (hashes >> (64 - self._bits)) + (1 << (self._bits - 1))
        return buckets
