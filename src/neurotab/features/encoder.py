"""Deciding which inputs each column gives a network, and making them.

Replaying is written against the array API, so that ONNX can trace it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from neurotab.base.arrays import Array, Floats, Ints, Namespace, Tensor, pick_columns
from neurotab.base.errors import RecipeError, suggest
from neurotab.base.privacy import OwnedRows
from neurotab.features.combinations import Combinations, CombinationSums
from neurotab.features.monotone import RisingInputs, fit_rising_inputs
from neurotab.features.preparation import ColumnSteps, Preparation
from neurotab.features.ratios import Ratios
from neurotab.features.rows import Rows, RowSource
from neurotab.features.scaling import (
    ScalarSteps,
    Scaler,
    fit_scaler,
)
from neurotab.features.target_encoding import (
    LEADING_ENTRIES,
    LevelSums,
    TargetLookup,
    fill_table,
    sum_levels,
)
from neurotab.table import UNSEEN, Records, Schema, Target, Variable

# A flag compares cells for equality, which NaN never passes, so gaps take this value first.
GAP = math.inf
_DAYS_PER_YEAR = 365.2425
DATE_PARTS = ("season sine", "season cosine", "weekday", "hour")

# Scales and levels are settled long before this many cells.
_SAMPLE_CELLS = 4_000_000
_SPIKES, _SPIKE_ROWS = 32, 10
# "auto" gives a flag to the commonest levels, and lets target encoding speak for the others.
FLAGGED_LEVELS, _AUTO_LEVEL_ROWS = 64, 3
_MOST_ONE_HOT_LEVELS = 2_000
_MOST_ENCODED_CLASSES = 8


@dataclass(frozen=True, kw_only=True)
class Scalars:
    """Where each continuous input comes from: cells, parts of dates, tables and ratios."""

    copied: Tensor  # (copy,) column positions
    dates: Tensor  # (date,) column positions, each giving all of DATE_PARTS
    looked_up: Tensor  # (lookup,) column positions
    lookup_starts: Tensor  # (lookup,) where level 0 stands in `table`; before it, unseen and gap
    table: Tensor  # (entry,)
    order: Tensor  # (scalar,) picks from copies, date parts, lookups and ratios, side by side
    ratios: Ratios | None = None

    @property
    def sources(self) -> Ints:
        """(scalar,) the variable that each reads, or the first of two."""
        blocks = [self.copied, np.tile(self.dates, len(DATE_PARTS)), self.looked_up]
        sources: Ints = np.concatenate([*blocks, self.ratios.firsts] if self.ratios else blocks)[
            self.order
        ]
        return sources

    def read(self, xp: Namespace, values: Array) -> Array:
        """(row, variable) -> (row, scalar), with NaN for gaps."""
        if not (self.dates.size or self.looked_up.size or self.ratios):
            return pick_columns(xp, values, self.copied[self.order])
        blocks = [pick_columns(xp, values, self.copied)] if self.copied.size else []
        if self.dates.size:
            days = pick_columns(xp, values, self.dates)
            angle = days * (2 * math.pi / _DAYS_PER_YEAR)
            midnight = xp.floor(days)
            since_monday = midnight + 3.0  # 1970-01-01 was a Thursday
            weekday = since_monday - 7.0 * xp.floor(since_monday / 7.0)
            cosine = xp.sin(angle + math.pi / 2)  # ONNX Runtime has no cosine in float64
            blocks += [xp.sin(angle), cosine, weekday, (days - midnight) * 24.0]
        if self.looked_up.size:
            codes = pick_columns(xp, values, self.looked_up)
            codes = xp.astype(xp.where(xp.isnan(codes), UNSEEN - 1, codes), xp.int64)
            entries = xp.reshape((codes + xp.asarray(self.lookup_starts)).mT, (-1,))
            found = xp.take(xp.asarray(self.table), entries, axis=0)
            blocks.append(xp.reshape(found, (self.looked_up.size, -1)).mT)
        if self.ratios:
            blocks.append(self.ratios.read(xp, values))
        return pick_columns(xp, xp.concat(blocks, axis=1), self.order)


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
        """(row, variable) -> (row, flag)."""
        if xp is np and self._are_plain:
            return self._read_plain(values)
        gaps = xp.isnan(values)
        unknown = xp.asarray(self.of_category) & (
            (values == UNSEEN) | (gaps & xp.asarray(~self.had_gaps))
        )
        cells = pick_columns(xp, xp.where(gaps, GAP, values), self.columns)
        matches = xp.astype(cells == xp.asarray(self.equals), xp.float32)
        unknowns = xp.astype(pick_columns(xp, unknown, self.columns), xp.float32)
        return (
            matches * xp.asarray(self.rise)
            + unknowns * xp.asarray(self.neutral)
            + xp.asarray(self.off)
        )

    def _read_plain(self, values: Floats) -> Floats:
        """The same in a few operations, as most columns have no gap and no new category."""
        variables, places = self._variables
        cells = pick_columns(np, values, variables)
        is_odd = ~(cells >= self._lowest_known)
        flags: Floats = (pick_columns(np, cells, places) == self.equals).astype(np.float32)
        if np.count_nonzero(is_odd):
            for place in np.flatnonzero(is_odd.any(axis=0)):
                rows, own = np.flatnonzero(is_odd[:, place]), np.flatnonzero(places == place)
                for_gap, for_new = self._for_gaps[own], self.neutral[own]
                flags[rows[:, None], own] = np.where(
                    np.isnan(cells[rows, place, None]), for_gap, for_new
                )
        return flags

    @cached_property
    def _are_plain(self) -> bool:
        return bool((self.rise == 1).all() and not self.off.any())

    @cached_property
    def _variables(self) -> tuple[Ints, Ints]:
        """Those that have flags, and each flag's place among them."""
        return np.unique(self.columns, return_inverse=True)

    @cached_property
    def _lowest_known(self) -> Tensor:
        return np.where(self.of_category[self._variables[0]], 0.0, -np.inf)

    @cached_property
    def _for_gaps(self) -> Tensor:
        is_unknown = (self.of_category & ~self.had_gaps)[self.columns]
        return np.where(is_unknown, self.neutral, self.equals == GAP)


@dataclass(frozen=True, kw_only=True)
class Encoder:
    """Turns the table layer's `values` into a network's inputs."""

    scalars: Scalars
    scaler: Scaler
    flags: Flags
    embeddable: int  # the first inputs are numbers with enough distinct values to embed
    combinations: Combinations | None = None
    rising: RisingInputs | None = None  # the last inputs, and the only ones that see those columns

    @property
    def constrained(self) -> int:
        """The number of inputs with which a network's output may only rise."""
        return 0 if self.rising is None else int(self.rising.columns.size)

    @property
    def width(self) -> int:
        """The number of inputs."""
        combined = 0 if self.combinations is None else self.combinations.centres.size
        return int(self.scalars.order.size + self.flags.columns.size + combined) + self.constrained

    @property
    def sources(self) -> Ints:
        """(input,) the variable that each input reads. Of several `joint` ones, any will do."""
        blocks = [self.scalars.sources, self.flags.columns]
        blocks += [self.combinations.sources] if self.combinations else []
        return np.concatenate(blocks if self.rising is None else [*blocks, self.rising.columns])

    @property
    def joint(self) -> Ints:
        """Every variable that some input reads together with another."""
        found = [self.scalars.sources[: 0 if self.scaler.precision is None else None]]
        if ratios := self.scalars.ratios:
            found += [ratios.firsts, ratios.seconds]
        return np.concatenate([*found, self.combinations.joint] if self.combinations else found)

    def encode(self, xp: Namespace, values: Array) -> Array:
        """float64 (row, variable) -> float32 (row, input)."""
        blocks = []
        if self.scalars.order.size:
            scaled = self.scaler.scale(xp, self.scalars.read(xp, values))
            blocks.append(xp.astype(scaled, xp.float32))
        if self.flags.columns.size:
            blocks.append(self.flags.read(xp, values))
        if self.combinations is not None:
            blocks.append(self.combinations.read(xp, values))
        if self.rising is not None:
            blocks.append(self.rising.read(xp, values))
        return xp.concat(blocks, axis=1) if len(blocks) > 1 else blocks[0]


@dataclass(frozen=True)
class CrossEncoder:
    """An encoder during training, when it must be able to forget some folds' targets."""

    encoder: Encoder  # knows every fold: the one to save
    sums: Sequence[LevelSums] = ()
    combined: CombinationSums | None = None

    @property
    def knows_targets(self) -> bool:
        """Whether any input depends on which folds are left out."""
        return bool(self.sums or self.combined)

    def with_combinations(self, combined: CombinationSums) -> "CrossEncoder":
        """The same, with the inputs of some combinations too."""
        encoder = replace(self.encoder, combinations=combined.without(()))
        return replace(self, encoder=encoder, combined=combined)

    def without(self, *folds: int) -> Encoder:
        """The encoder as if `folds` had no targets."""
        encoder = self.encoder
        if self.sums:
            table = fill_table(encoder.scalars.table, self.sums, folds)
            encoder = replace(encoder, scalars=replace(encoder.scalars, table=table))
        if self.combined:
            encoder = replace(encoder, combinations=self.combined.without(folds))
        return encoder

    def encode(self, rows: Rows, held_out: int) -> Floats:
        """Inputs for a member that validates on `held_out`: blind to it and to a row's own fold."""
        values = rows.blind_to(held_out)
        if not self.knows_targets:
            encoded: Floats = self.encoder.encode(np, values)
            return encoded
        encoded = np.empty((len(rows), self.encoder.width), np.float32)
        for fold in np.unique(rows.folds).tolist():
            chosen = rows.folds == fold
            encoded[chosen] = self.without(held_out, fold).encode(np, values[chosen])
        return encoded


@dataclass(frozen=True)
class _Scalar:
    origin: Literal["copy", "date", "lookup", "ratio"]
    index: int  # among those of its origin
    steps: ScalarSteps
    date_part: int = 0
    is_plain: bool = False  # not worth an embedding


@dataclass(frozen=True)
class _Flag:
    column: int
    equals: float
    share: float
    z_scored: bool


@dataclass
class _Plan:
    """The inputs decided so far."""

    scalars: list[_Scalar] = field(default_factory=list)
    flags: list[_Flag] = field(default_factory=list)
    copied: list[int] = field(default_factory=list)
    dates: list[int] = field(default_factory=list)
    looked_up: list[int] = field(default_factory=list)
    tables: list[Floats] = field(default_factory=list)
    targets: list[TargetLookup] = field(default_factory=list)
    constrained: list[int] = field(default_factory=list)

    def add_lookup(self, column: int, entries: Floats, steps: ScalarSteps) -> None:
        self.scalars.append(_Scalar("lookup", len(self.looked_up), steps))
        self.looked_up.append(column)
        self.tables.append(entries)


def fit_encoder(
    source: RowSource,
    schema: Schema,
    target: Target,
    preparation: Preparation,
    owned: OwnedRows | None = None,
    places: Sequence[int] | None = None,
    ratios: Ratios | None = None,
) -> CrossEncoder:
    """Fit on training rows. Given them as `owned`, or a sample, it keeps no one subject's value.

    `places` are the variables to encode, in order. By default they all are.
    """
    variables = schema.variables
    sample = source.block(0, math.ceil(len(source) * len(variables) / _SAMPLE_CELLS))
    own_steps = _steps_by_name(preparation, schema)
    plan = _Plan()
    for position in range(len(variables)) if places is None else places:
        variable = variables[position]
        steps = own_steps.get(variable.column.name, ColumnSteps())
        scalar = ScalarSteps(
            variable.column.name,
            steps.scaling or preparation.scaling,
            steps.transform or preparation.transform,
            steps.gaps or preparation.gaps,
        )
        if variable.column.direction:
            _plan_constrained(plan, position, sample.values[:, position])
        elif variable.is_derived:
            _plan_derived(plan, position, variable, sample.values[:, position], scalar)
        elif variable.is_code:
            _plan_category(plan, position, variable, sample, target, preparation, steps, scalar)
        else:
            _plan_number(plan, position, variable, sample.values[:, position], preparation, scalar)

    for index in range(ratios.firsts.size if ratios else 0):
        plan.scalars.append(_Scalar("ratio", index, ScalarSteps("a ratio", "robust")))
    if plan.constrained and not (plan.scalars or plan.flags):
        # The free layers need some input, if only one that is always off.
        plan.flags.append(_Flag(plan.constrained[0], GAP, 0.0, z_scored=False))

    sums = sum_levels(source, plan.targets, int(sample.folds.max()) + 2, len(variables))
    if owned:
        plan.flags = [flag for flag in plan.flags if _may_keep(flag, variables, owned)]
        for total in sums:
            total.forget_lone_entries(owned)
    scalars = _gather_scalars(plan)
    scalars = replace(scalars, table=fill_table(scalars.table, sums), ratios=ratios)
    raw = scalars.read(np, sample.values)
    # Embeddable inputs go first, so that a network can take them as one slice.
    embeddable = np.array(
        [
            s.origin != "lookup" and not s.is_plain and _has_three_values(raw[:, i])
            for i, s in enumerate(plan.scalars)
        ],
        dtype=bool,
    )
    order = np.argsort(~embeddable, kind="stable")
    encoder = Encoder(
        scalars=replace(scalars, order=scalars.order[order]),
        scaler=fit_scaler(
            raw[:, order], [plan.scalars[i].steps for i in order], rounded=bool(owned)
        ),
        flags=_gather_flags(plan, variables, sample.values),
        embeddable=int(embeddable.sum()),
    )
    if plan.constrained:
        rising = fit_rising_inputs(
            sample.values, variables, plan.constrained, target, rounded=bool(owned)
        )
        encoder = replace(encoder, rising=rising)
    return CrossEncoder(encoder, sums)


def _may_keep(flag: _Flag, variables: Sequence[Variable], owned: OwnedRows) -> bool:
    """A number's flag holds the number itself, and all of its rows may be one subject's."""
    if variables[flag.column].is_code or flag.equals == GAP:
        return True
    return owned.are_shared(owned.values[:, flag.column] == flag.equals)


def _steps_by_name(preparation: Preparation, schema: Schema) -> dict[str, ColumnSteps]:
    exact = {column.name: column for column in schema.columns}
    caseless = {column.name.casefold(): column for column in schema.columns}
    found = {}
    for name, steps in preparation.columns.items():
        column = exact.get(name) or caseless.get(name.casefold())
        if column is None:
            raise RecipeError(
                f"The recipe prepares a column {name!r}, which is not among the table's inputs. "
                + suggest(name, exact)
            )
        own = [variable for variable in schema.variables if variable.column is column]
        if own and (steps.encoding or steps.order) and not all(v.is_code for v in own):
            raise RecipeError(
                f"The recipe encodes {name!r} as a category, but it was read as a {column.kind}. "
                f"Add --kind {name}=category."
            )
        if steps.transform in ("log", "signed_log", "sqrt") and not all(v.is_amount for v in own):
            raise RecipeError(
                f"The recipe takes the {steps.transform} of {name!r}, but it was read as a "
                f"{column.kind}. Remove the transform, or add --kind {name}=number."
            )
        found[column.name] = steps
    return found


def _plan_number(
    plan: _Plan,
    position: int,
    variable: Variable,
    cells: Floats,
    preparation: Preparation,
    steps: ScalarSteps,
) -> None:
    known = cells[~np.isnan(cells)]
    z_scored = steps.scaling == "z_score"
    if variable.is_day:
        steps = replace(steps, transform="none")
        for part in _varying_date_parts(known):
            plan.scalars.append(_Scalar("date", len(plan.dates), steps, part))
        plan.dates.append(position)
    plan.scalars.append(_Scalar("copy", len(plan.copied), steps))
    plan.copied.append(position)
    if steps.gaps == "flag" and len(known) < len(cells):
        plan.flags.append(_Flag(position, GAP, 1 - len(known) / len(cells), z_scored))
    if preparation.spikes and known.size:
        values, counts = np.unique(known, return_counts=True)
        if len(values) > 2 and counts.max() > len(known) / 2:
            for spike in _commonest(counts, _SPIKES, _SPIKE_ROWS):
                plan.flags.append(
                    _Flag(position, values[spike], counts[spike] / len(cells), z_scored)
                )


def _plan_constrained(plan: _Plan, position: int, cells: Floats) -> None:
    """A spike, a weekday or another column's imputation would show its value to the free layers."""
    plan.constrained.append(position)
    if share := float(np.isnan(cells).mean()):
        plan.flags.append(_Flag(position, GAP, share, z_scored=False))


def _plan_derived(
    plan: _Plan, position: int, variable: Variable, cells: Floats, steps: ScalarSteps
) -> None:
    """Such a number is near a bell curve already, or else 0 in most rows, as quartiles would be."""
    steps = replace(steps, scaling="z_score", transform="none", gaps="flag")
    plan.scalars.append(
        _Scalar("copy", len(plan.copied), steps, is_plain=variable.scale == "factor")
    )
    plan.copied.append(position)
    if gaps := np.count_nonzero(np.isnan(cells)):
        plan.flags.append(_Flag(position, GAP, gaps / len(cells), z_scored=False))


def _varying_date_parts(days: Floats) -> list[int]:
    if not days.size:
        return []
    # Within one year the season only repeats the trend, and misleads beyond it.
    seasonal = np.ptp(days) > 365
    varies = (seasonal, seasonal, np.ptp(np.floor(days) % 7) > 0, np.ptp(days % 1) > 1e-6)
    return [part for part in range(len(DATE_PARTS)) if varies[part]]


def _plan_category(
    plan: _Plan,
    position: int,
    variable: Variable,
    sample: Rows,
    target: Target,
    preparation: Preparation,
    own: ColumnSteps,
    steps: ScalarSteps,
) -> None:
    cells = sample.values[:, position]
    levels = len(variable.levels)
    # The last count is of gaps, which are a level like any other.
    counts = np.bincount(
        np.nan_to_num(cells[cells != -1], nan=levels).astype(np.intp), minlength=levels + 1
    )
    steps = replace(steps, transform="none")
    encoding = "ordinal" if own.order else own.encoding or preparation.encoding
    if own.encoding is None and not own.order and levels <= 2 and not counts[-1]:
        encoding = preparation.two_valued

    flagged: Sequence[int] | Ints = ()
    if encoding in ("label", "ordinal"):
        ranks = _ranks(variable, own.order) if own.order else _sorted_ranks(variable.levels)
        plan.add_lookup(position, np.r_[[np.nan] * LEADING_ENTRIES, ranks], steps)
        flagged = [levels] if counts[-1] and steps.gaps == "flag" else ()
    elif encoding == "one_hot":
        flagged = np.sort(_commonest(counts, _MOST_ONE_HOT_LEVELS, 1))
    elif encoding == "auto":
        flagged = np.sort(_commonest(counts, FLAGGED_LEVELS, min(_AUTO_LEVEL_ROWS, counts.max())))
    if encoding == "target" or (encoding == "auto" and levels > FLAGGED_LEVELS):
        for of_class in encoded_classes(target, sample.truth):
            plan.targets.append(
                TargetLookup(position, levels, sum(map(len, plan.tables)), of_class)
            )
            # Most rare levels sit near 0, so quartiles would blow the others up.
            scaling = "z_score" if steps.scaling == "robust" else steps.scaling
            plan.add_lookup(
                position, np.zeros(levels + LEADING_ENTRIES), replace(steps, scaling=scaling)
            )
    for level in flagged:
        equals = GAP if level == levels else float(level)
        share = counts[level] / len(cells)
        plan.flags.append(_Flag(position, equals, share, steps.scaling == "z_score"))


def _sorted_ranks(levels: Sequence[str]) -> Floats:
    """Each level's place in sorted order: by value where all are numbers, so that 9 precedes 10."""
    keys: Sequence[float] | Sequence[str]
    try:
        keys = [float(level) for level in levels]
    except ValueError:
        keys = levels
    return np.argsort(sorted(range(len(keys)), key=lambda code: keys[code])).astype(float)


def _ranks(variable: Variable, order: Sequence[str | int | float]) -> Floats:
    """Each level's place in the user's order, matched by the rules that match cells."""
    column = variable.column
    parsed = Schema((column,)).read(Records([{column.name: level} for level in order]))
    places = {int(code): place for place, code in enumerate(parsed.values[:, 0]) if code >= 0}
    for code, level in enumerate(variable.levels):
        if code not in places:
            raise RecipeError(
                f"The recipe's order for {column.name!r} leaves out {level!r}, which the table "
                "has. List every category, from lowest to highest."
            )
    return np.array([places[code] for code in range(len(variable.levels))], dtype=float)


def encoded_classes(target: Target, truth: Floats) -> Sequence[int | None]:
    """The classes whose shares target encoding gives, or None for the target itself."""
    if target.task != "multiclass":
        return [None]
    return sorted(_commonest(np.bincount(truth.astype(np.intp)), _MOST_ENCODED_CLASSES, 1).tolist())


def _commonest(counts: Ints, most: int, least_rows: int) -> Ints:
    ranked = np.argsort(-counts, kind="stable")[:most]
    return ranked[counts[ranked] >= least_rows]


def _has_three_values(cells: Floats) -> bool:
    known = cells[~np.isnan(cells)]
    return bool(known.size and ((known > known.min()) & (known < known.max())).any())


def _gather_scalars(plan: _Plan) -> Scalars:
    dates = len(plan.dates)
    first = {
        "copy": 0,
        "date": len(plan.copied),
        "lookup": len(plan.copied) + len(DATE_PARTS) * dates,
        "ratio": len(plan.copied) + len(DATE_PARTS) * dates + len(plan.looked_up),
    }
    sizes = np.array([len(table) for table in plan.tables], dtype=np.int64)
    return Scalars(
        copied=np.array(plan.copied, dtype=np.int64),
        dates=np.array(plan.dates, dtype=np.int64),
        looked_up=np.array(plan.looked_up, dtype=np.int64),
        lookup_starts=np.cumsum(sizes) - sizes + LEADING_ENTRIES,
        table=np.concatenate([np.zeros(0), *plan.tables]),
        order=np.array(
            [first[s.origin] + s.date_part * dates + s.index for s in plan.scalars], dtype=np.int64
        ),
    )


def _gather_flags(plan: _Plan, variables: Sequence[Variable], values: Floats) -> Flags:
    share = np.array([flag.share for flag in plan.flags])
    z_scored = np.array([flag.z_scored and flag.share < 1 for flag in plan.flags], dtype=bool)
    rise = 1 / np.sqrt(np.where(z_scored, share * (1 - share), 1.0))
    return Flags(
        columns=np.array([flag.column for flag in plan.flags], dtype=np.int64),
        equals=np.array([flag.equals for flag in plan.flags], dtype=np.float64),
        off=(-share * rise * z_scored).astype(np.float32),
        rise=rise.astype(np.float32),
        neutral=(share * rise).astype(np.float32),
        of_category=np.array([variable.is_code for variable in variables]),
        had_gaps=np.isnan(values).sum(axis=0) > 0,
    )
