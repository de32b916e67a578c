"""Replaying a fitted encoder. Written against the array API, so that ONNX can trace it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurotab.base.arrays import Array, Namespace, Tensor
from neurotab.features.imputation import impute

# A flag compares cells for equality, which NaN never passes, so gaps take this value first.
GAP = math.inf
UNSEEN = -1.0
# A wild value at scoring time must not overflow float32 inside the network.
_LOWEST, _HIGHEST = np.array(-1e6), np.array(1e6)
SOFTNESS = 1 / 3.0**2
_DAYS_PER_YEAR = 365.2425
DATE_PARTS = ("season sine", "season cosine", "weekday", "hour")


@dataclass(frozen=True, kw_only=True)
class Scalars:
    """Where each continuous input comes from: cells, parts of dates, and per-level tables."""

    copied: Tensor  # (copy,) column positions
    dates: Tensor  # (date,) column positions, each giving all of DATE_PARTS
    looked_up: Tensor  # (lookup,) column positions
    lookup_starts: Tensor  # (lookup,) where level 0 stands in `table`; before it, unseen and gap
    table: Tensor  # (entry,)
    order: Tensor  # (scalar,) picks from copies, date parts and lookups, laid side by side

    def read(self, xp: Namespace, values: Array) -> Array:
        """(row, column) -> (row, scalar), with NaN for gaps."""
        if not self.dates.size and not self.looked_up.size:
            return _pick(xp, values, self.copied[self.order])
        blocks = [_pick(xp, values, self.copied)] if self.copied.size else []
        if self.dates.size:
            days = _pick(xp, values, self.dates)
            angle = days * (2 * math.pi / _DAYS_PER_YEAR)
            midnight = xp.floor(days)
            since_monday = midnight + 3.0  # 1970-01-01 was a Thursday
            weekday = since_monday - 7.0 * xp.floor(since_monday / 7.0)
            cosine = xp.sin(angle + math.pi / 2)  # ONNX Runtime has no cosine in float64
            blocks += [xp.sin(angle), cosine, weekday, (days - midnight) * 24.0]
        if self.looked_up.size:
            codes = _pick(xp, values, self.looked_up)
            codes = xp.astype(xp.where(xp.isnan(codes), UNSEEN - 1, codes), xp.int64)
            entries = xp.reshape(codes + xp.asarray(self.lookup_starts), (-1,))
            found = xp.take(xp.asarray(self.table), entries, axis=0)
            blocks.append(xp.reshape(found, (-1, self.looked_up.size)))
        return _pick(xp, xp.concat(blocks, axis=1), self.order)


@dataclass(frozen=True, kw_only=True)
class Scaler:
    """Straightens, fills and scales the continuous inputs. Every array is (scalar,)."""

    log_unit: Tensor  # 0 where no logarithm is taken
    rooted: Tensor
    centre: Tensor
    spread: Tensor
    fill: Tensor  # in scaled units
    softness: Tensor  # 1 / limit² where values are clipped softly, else 0
    imputed: Tensor
    precision: Tensor | None = None  # (scalar, scalar), of the scaled values
    mean: Tensor | None = None

    def scale(self, xp: Namespace, scalars: Array) -> Array:
        """(row, scalar) with gaps -> (row, scalar) without."""
        if self._straightens:
            scalars = straighten(xp, scalars, self.log_unit, self.rooted)
        gaps = xp.isnan(scalars)
        scaled = (scalars - xp.asarray(self.centre)) / xp.asarray(self.spread)
        scaled = xp.where(gaps, xp.asarray(self.fill), scaled)
        scaled = xp.minimum(xp.maximum(scaled, xp.asarray(_LOWEST)), xp.asarray(_HIGHEST))
        if self.precision is not None and self.mean is not None:
            wanted = gaps & xp.asarray(self.imputed)
            scaled = impute(xp, scaled, wanted, self.mean, self.precision)
        return scaled / xp.sqrt(1.0 + scaled * scaled * xp.asarray(self.softness))

    @cached_property
    def _straightens(self) -> bool:
        return bool(self.log_unit.any() or self.rooted.any())


def straighten(xp: Namespace, scalars: Array, log_unit: Tensor, rooted: Tensor) -> Array:
    """Take logarithms and roots of the chosen columns, mirrored for negative values."""
    logged = log_unit > 0
    size = xp.abs(scalars)
    if rooted.any():
        size = xp.where(xp.asarray(rooted), xp.sqrt(size), size)
    if logged.any():
        size = xp.where(
            xp.asarray(logged), xp.log(1.0 + size / xp.asarray(log_unit + ~logged)), size
        )
    return xp.where(scalars < 0.0, -size, size)


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Inputs that say whether a cell equals a level, a common value or a gap. All are (flag,)."""

    columns: Tensor
    equals: Tensor
    off: Tensor  # the input where the cell differs...
    rise: Tensor  # ...what equality adds...
    neutral: Tensor  # ...and what a cell that training never saw adds: the training average
    of_category: Tensor  # (column,)
    had_gaps: Tensor  # (column,)

    def read(self, xp: Namespace, values: Array) -> Array:
        """(row, column) -> (row, flag)."""
        if xp is np and self._are_plain:
            # Most rows have no gap and no new category, and need half the operations.
            cells = _pick(xp, values, self.columns)
            if np.count_nonzero(cells >= self._lowest_known) == cells.size:
                return (cells == self.equals).astype(np.float32)
        gaps = xp.isnan(values)
        unknown = xp.asarray(self.of_category) & (
            (values == UNSEEN) | (gaps & xp.asarray(~self.had_gaps))
        )
        cells = _pick(xp, xp.where(gaps, GAP, values), self.columns)
        matches = xp.astype(cells == xp.asarray(self.equals), xp.float32)
        unknowns = xp.astype(_pick(xp, unknown, self.columns), xp.float32)
        return (
            matches * xp.asarray(self.rise)
            + unknowns * xp.asarray(self.neutral)
            + xp.asarray(self.off)
        )

    @cached_property
    def _are_plain(self) -> bool:
        return bool((self.rise == 1).all() and not self.off.any())

    @cached_property
    def _lowest_known(self) -> Tensor:
        return np.where(self.of_category[self.columns], 0.0, -np.inf)


@dataclass(frozen=True, kw_only=True)
class Encoder:
    """Turns the table layer's `values` into a network's inputs."""

    scalars: Scalars
    scaler: Scaler
    flags: Flags
    embeddable: int  # the first inputs are numbers with enough distinct values to embed

    @property
    def width(self) -> int:
        """The number of inputs."""
        return int(self.scalars.order.size + self.flags.columns.size)

    def encode(self, xp: Namespace, values: Array) -> Array:
        """float64 (row, column) -> float32 (row, input)."""
        blocks = []
        if self.scalars.order.size:
            scaled = self.scaler.scale(xp, self.scalars.read(xp, values))
            blocks.append(xp.astype(scaled, xp.float32))
        if self.flags.columns.size:
            blocks.append(self.flags.read(xp, values))
        return xp.concat(blocks, axis=1) if len(blocks) > 1 else blocks[0]


def _pick(xp: Namespace, matrix: Array, columns: Tensor) -> Array:
    if xp is np:
        return matrix.take(columns, axis=1)  # the function costs one row three times as much
    return xp.take(matrix, xp.asarray(columns), axis=1)
