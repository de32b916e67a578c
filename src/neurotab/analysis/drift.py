"""Do new rows still look like the training rows? Column by column, against kept summaries."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from neurotab.analysis.bins import Bins
from neurotab.analysis.explain.drivers import Drivers
from neurotab.base.arrays import Floats, Ints
from neurotab.base.errors import TableError
from neurotab.base.privacy import Blur, round_to_spread
from neurotab.base.sampling import evidence_of_excess, rows_to_summarise
from neurotab.base.words import quote
from neurotab.features.scaling import mean_and_deviation
from neurotab.table import UNSEEN, Schema, Table, Variable

Severity = Literal["none", "moderate", "serious"]
GRAVEST_FIRST: tuple[Severity, ...] = ("serious", "moderate", "none")

_NUMBER_BINS, _CATEGORY_BINS = 10, 20
# The customary limits of the population stability index.
_MODERATE_SHIFT, _SERIOUS_SHIFT = 0.1, 0.25
_SERIOUS_FOREIGN_SHARE = 0.02
_FALSE_ALARMS = 0.001  # per file, over all of its columns
_EXAMPLES = 3
_MORE_NEW_WORDS = 0.2  # as a share of all words, before that is drift
# Shares of what all the columns matter: a trifle, and the most that a minor column may reach.
_TRIFLE, _MINOR = 0.01, 0.05


@dataclass(frozen=True, kw_only=True)
class Distribution:
    """How one variable was spread over a sample of the training rows."""

    bins: Bins
    counts: tuple[int, ...]  # (bin,)
    mean: float | None  # of a number or a date
    is_whole: bool  # no value has a fraction, which rounded marks cannot show
    # Outside these a value is foreign: a new category, or a number far from all known ones.
    lowest: float
    highest: float
    foreign_share: float  # the share of foreign values to expect in more rows of the same kind
    grows: bool = False  # with time, as the days since a subject's first event do

    def is_valid(self, variable: Variable) -> bool:
        """Say whether a loaded distribution could be this variable's."""
        bins, counts = self.bins, self.counts
        return (
            bins.is_valid()
            and bins.of_category == variable.is_code
            and variable.can_be(np.array(bins.marks))
            and len(counts) == bins.size
            and min(counts) >= 0
            and 0 < sum(counts) < 2**53
            and (self.mean is None) == (variable.is_code or not bins.marks)
            and (not variable.is_day or math.isfinite(self.mean or 0.0))
            and self.foreign_share > 0
        )


@dataclass(frozen=True)
class Change:
    """A figure for the training rows, and for the new ones."""

    before: float
    now: float


@dataclass(frozen=True)
class Bin(Change):
    """The share of the rows that have some value, or band of values."""

    label: str


@dataclass(frozen=True, kw_only=True)
class ScoreDrift:
    """How far the model's own answers have moved."""

    severity: Severity
    rows: int  # how many of the new rows were scored
    shift: float | None  # as a column's; None if the model did not keep their spread
    average: Change | None = None  # the positive class's probability, or the predicted number
    flagged: Change | None = None  # the share of rows at or over the cut-off
    bins: tuple[Bin, ...] = ()  # bands of scores, or the predicted classes


@dataclass(frozen=True, kw_only=True)
class ColumnDrift:
    """How far one column has moved."""

    column: str
    severity: Severity
    shift: float  # the population stability index, less what sampling alone gives
    foreign_share: float  # new categories, or numbers far outside the training range
    message: str  # what changed; empty if nothing did
    importance: float | None = None  # its share of the harm that shuffling the columns does
    is_excused: bool = False  # it has moved far, but matters little and the scores are steady
    bins: tuple[Bin, ...] = field(default=(), repr=False)  # only if it has moved


@dataclass(frozen=True, kw_only=True)
class Drift:
    """Every used column, the gravest first, and the scores."""

    rows: int
    columns: tuple[ColumnDrift, ...]
    scores: ScoreDrift | None = None
    source: str = ""  # what the table is called

    @property
    def severity(self) -> Severity:
        """That of the worst column, or of the scores."""
        worst = self.columns[0].severity
        return min(worst, self.scores.severity, key=GRAVEST_FIRST.index) if self.scores else worst

    @property
    def weighted_shift(self) -> float:
        """The columns' average shift, with each counted by its importance."""
        return sum(column.shift * (column.importance or 0.0) for column in self.columns)

    def weighed(self, drivers: Drivers | None, scores: ScoreDrift | None) -> "Drift":
        """Add the scores, and judge each column by how much the model leans on it."""
        known = {each.column: each for each in drivers.importances} if drivers else {}
        if not any(each.is_clear for each in known.values()):
            return replace(self, scores=scores)
        total, columns = sum(max(each.value, 0.0) for each in known.values()), []
        for column in self.columns:
            # A wide table's lesser columns were not measured.
            own = known.get(column.column)
            is_minor = own is None or (
                (own.share < _TRIFLE or not own.is_clear) and own.high < _MINOR * total
            )
            column = replace(column, importance=own.share if own else 0.0)
            # Foreign values point to a fault in the data, and importance was not measured on them.
            is_harmless = is_minor and column.foreign_share < _SERIOUS_FOREIGN_SHARE
            if (
                is_harmless
                and column.severity == "serious"
                and scores
                and scores.severity == "none"
            ):
                column = replace(column, severity="moderate", is_excused=True)
            columns.append(column)
        columns.sort(
            key=lambda c: (GRAVEST_FIRST.index(c.severity), -c.shift * (c.importance or 0))
        )
        return replace(self, columns=tuple(columns), scores=scores)

    @property
    def is_serious(self) -> bool:
        """Whether a scheduled job should act."""
        return self.severity == "serious"

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        columns = [asdict(c) | {"bins": list(map(asdict, c.bins))} for c in self.columns]
        return {
            "rows": self.rows,
            "severity": self.severity,
            "weighted_shift": self.weighted_shift,
            "scores": self.scores
            and asdict(self.scores) | {"bins": list(map(asdict, self.scores.bins))},
            "columns": columns,
        }


def fit_distributions(
    schema: Schema, values: Floats, subjects: Ints | None = None
) -> tuple[Distribution, ...]:
    """Summarise the training rows, or a sample of them."""
    chosen = rows_to_summarise(values)
    sample, whose = (
        np.asfortranarray(values[chosen]),
        None if subjects is None else subjects[chosen],
    )
    pairs = zip(schema.variables, sample.T, strict=True)
    return tuple(_summarise(variable, cells, Blur(cells, whose)) for variable, cells in pairs)


def _summarise(variable: Variable, cells: Floats, blur: Blur) -> Distribution:
    known = cells[~np.isnan(cells)]
    mean, lowest, highest, lone = None, 0.0, math.inf, 0
    if variable.is_code:
        bins = Bins.fit(cells, _CATEGORY_BINS, of_category=True, blur=blur)
        # New categories keep arriving as often as ones seen just once did (Good, 1953).
        unstored, *counts = np.bincount((known - UNSEEN).astype(np.intp), minlength=1).tolist()
        lone = unstored + counts.count(1)
    else:
        bins = Bins.fit(cells, _NUMBER_BINS, blur=blur)
        if known.size:
            (low, high), (mean, deviation) = blur.limits(), mean_and_deviation(known)
            lowest, highest = 2 * low - high, 2 * high - low
            # Among zeros, one amount is the mean times the rows.
            size = min(abs(mean), deviation) or 10 * abs(mean)
            mean = float(round_to_spread(mean, size, digits=4))
    return Distribution(
        bins=bins,
        counts=tuple(np.bincount(bins.codes(cells), minlength=bins.size).tolist()),
        mean=mean,
        is_whole=bool((known == np.floor(known)).all()),
        lowest=lowest,
        highest=highest,
        foreign_share=(lone + 1 + 2 * math.sqrt(lone)) / (len(cells) + 1),
    )


class DriftCounter:
    """Feed it rows, in any number of batches, and ask for the `result`. It keeps only counts."""

    def __init__(self, schema: Schema, distributions: Sequence[Distribution]) -> None:
        self._slices = schema.slices
        self._tallies = list(map(_Tally, schema.variables, distributions))
        self._rows = 0

    def add(self, values: Floats, table: Table | None = None) -> None:
        """Count one batch. With the `table` that it came from, new categories are named."""
        self._rows += len(values)
        for tally, cells in zip(self._tallies, values.T, strict=True):
            tally.add(cells, table)

    def result(self) -> Drift:
        """Judge the rows so far."""
        if not self._rows:
            raise TableError("There are no rows to compare with the training rows.")
        needed = math.log(len(self._tallies) / _FALSE_ALARMS)
        judged = [tally.judge(needed) for tally in self._tallies]

        def gravity(drift: ColumnDrift) -> tuple[int, float]:
            return GRAVEST_FIRST.index(drift.severity), -drift.shift

        # A column has moved as far as the variable of its own that moved most.
        columns = [min(judged[own], key=gravity) for own in self._slices]
        return Drift(rows=self._rows, columns=tuple(sorted(columns, key=gravity)))


class _Tally:
    """One variable's counts among the new rows."""

    def __init__(self, variable: Variable, summary: Distribution) -> None:
        self.variable, self.summary = variable, summary
        self.counts: Ints = np.zeros(summary.bins.size, np.int64)
        self.total, self.foreign = 0.0, 0
        self.examples: dict[str, None] = {}

    def add(self, cells: Floats, table: Table | None) -> None:
        summary = self.summary
        self.counts += np.bincount(summary.bins.codes(cells), minlength=summary.bins.size)
        with np.errstate(over="ignore", invalid="ignore"):
            self.total += float(np.nansum(cells))
        foreign = np.flatnonzero((cells < summary.lowest) | (cells > summary.highest))
        self.foreign += len(foreign)
        if table is not None and foreign.size and len(self.examples) < _EXAMPLES:
            written = table.column(table.find(self.variable.column.name)).gather(foreign)
            self.examples |= dict.fromkeys(
                map(quote, written.unique(maintain_order=True).head(_EXAMPLES))
            )

    def judge(self, needed: float) -> ColumnDrift:
        """`needed` is the evidence, as minus a log of chance, that an alarm must have."""
        before, rows = np.array(self.summary.counts), int(self.counts.sum())
        if self.variable.scale == "novelty":
            return self._judge_words(before, needed)
        if self.variable.is_derived or not self.variable.is_input:
            # Training knew these from other fits than the model's. The scores speak for them.
            name = self.variable.column.name
            return ColumnDrift(column=name, severity="none", shift=0, foreign_share=0, message="")
        shift, severity = population_shift(before, self.counts, needed)
        message = self._describe(before) if severity != "none" else ""
        if self.variable.is_day or self.summary.grows:
            # Time moves on, so new dates alone must not fail a scheduled job. New gaps may.
            if severity == "serious" and self._shift_of_gaps(before, needed)[1] != "serious":
                severity = "moderate"
        elif evidence_of_excess(self.foreign, rows, self.summary.foreign_share) > needed:
            excess = self.foreign / rows - self.summary.foreign_share
            message = f"{self._describe_foreign(rows)} {message}".strip()
            is_serious = severity == "serious" or excess >= _SERIOUS_FOREIGN_SHARE
            severity = "serious" if is_serious else "moderate"
        if message and self.variable.label:
            message = f"Its {self.variable.label}: {message[0].lower()}{message[1:]}"
        return ColumnDrift(
            column=self.variable.column.name,
            severity=severity,
            shift=shift,
            foreign_share=self.foreign / rows,
            message=message,
            bins=shares_by_bin(self._labels(), before, self.counts) if message else (),
        )

    def _shift_of_gaps(self, before: Ints, needed: float) -> tuple[float, Severity]:
        old, new = (np.array([side[:-1].sum(), side[-1]]) for side in (before, self.counts))
        return population_shift(old, new, needed)

    def _judge_words(self, before: Ints, needed: float) -> ColumnDrift:
        """A text's variable is the share of its words that the model does not know."""
        shift, severity = self._shift_of_gaps(before, needed)
        labels, sides = ["filled", "blank"], [[s[:-1].sum(), s[-1]] for s in (before, self.counts)]
        bins = shares_by_bin(labels, *np.array(sides))
        message = _moved("Blank cells", bins[-1].before, bins[-1].now) * (severity != "none")
        filled, was = int(self.counts[:-1].sum()), self.summary.mean or 0.0
        now = self.total / max(filled, 1)
        # Training's own texts count towards its vocabulary, so new ones always have a few more.
        usual = min(was + _MORE_NEW_WORDS, (1 + was) / 2)
        is_new = evidence_of_excess(round(self.total), filled, (was + usual) / 2) > needed / 2
        if is_new := is_new and now > usual:
            words = f"{_percent(now)} of its words are new to the model, against {_percent(was)}"
            message = f"{words} in training. {message}".strip()
            severity = "serious" if now > 0.5 or severity == "serious" else "moderate"
            shift = max(shift, population_shift(before, self.counts, needed)[0])
            labels, sides = ["known words", "new words"], [[1 - was, was], [1 - now, now]]
            bins = shares_by_bin(labels, *np.array(sides))
        return ColumnDrift(
            column=self.variable.column.name,
            severity=severity,
            shift=shift,
            foreign_share=now - was if is_new else 0.0,
            message=message,
            bins=bins if message else (),
        )

    def _labels(self) -> list[str]:
        variable = self.variable
        marks = list(map(variable.show, self.summary.bins.marks))
        if variable.is_code:
            listed = set(variable.column.listed)
            return [*(m if m in listed else "(a rare value)" for m in marks), "(others)", "blank"]
        if not marks:
            return ["filled", "blank"]
        between = (f"over {low} to {high}" for low, high in pairwise(marks))
        return [f"up to {marks[0]}", *between, f"over {marks[-1]}", "blank"]

    def _describe_foreign(self, rows: int) -> str:
        what = (
            "a category that training never had"
            if self.variable.is_code
            else "a value far outside the training range"
        )
        examples = f", such as {', '.join(list(self.examples)[:_EXAMPLES])}" * bool(self.examples)
        return f"{_percent(self.foreign / rows)} of rows have {what}{examples}."

    def _describe(self, before: Ints) -> str:
        variable, marks, was = self.variable, self.summary.bins.marks, self.summary.mean
        old, new = before / before.sum(), self.counts / self.counts.sum()

        known = int(self.counts[:-1].sum())
        if not (known and marks) or abs(new[-1] - old[-1]) >= np.abs(new - old).max() / 2:
            return _moved("Blank cells", old[-1], new[-1])
        if was is None:
            most = int(np.abs(new - old)[:-1].argmax())
            what = quote(variable.show(marks[most])) if most < len(marks) else "Rare or new values"
            return _moved(what, old[most], new[most])
        now = self.total / known
        if variable.is_day:
            days = " to ".join(variable.show(mean // 1) for mean in (was, now))
            return f"The average date went from {days}."
        most = int(np.abs((new - old).cumsum()[:-2]).argmax())
        below = old[: most + 1].sum(), new[: most + 1].sum()
        averages = " to ".join(variable.show(float(f"{mean:.4g}")) for mean in (was, now))
        is_rescaled = min(was, now) > 0 and not 1 / 5 < now / was < 5
        advice = " Check its unit." * is_rescaled
        shares = _moved(f"Values up to {variable.show(marks[most])}", *below)
        return f"The average went from {averages}. {shares}{advice}"


def shares_by_bin(
    labels: Sequence[str], before: Ints | Floats, after: Ints | Floats
) -> tuple[Bin, ...]:
    """Turn both sides' counts into shares, leaving out the bins that are empty on both."""
    shares = zip((before / before.sum()).tolist(), (after / after.sum()).tolist(), strict=True)
    return tuple(Bin(*pair, name) for name, pair in zip(labels, shares, strict=True) if any(pair))


def are_unlike(counts: Floats, needed: float) -> bool:
    """Say whether (2, bin) counts differ by more than chance, with the `needed` evidence."""
    expected = counts.sum(axis=1, keepdims=True) * counts.sum(axis=0) / counts.sum()
    filled, freedom = counts > 0, np.count_nonzero(counts.sum(axis=0)) - 1
    # The G-test, against a bound on the chi-square's tail (Laurent and Massart, 2000).
    statistic = 2 * np.sum(counts[filled] * np.log(counts[filled] / expected[filled]))
    return bool(statistic > freedom + 2 * math.sqrt(freedom * needed) + 2 * needed)


def population_shift(
    before: Ints | Floats, after: Ints | Floats, needed: float
) -> tuple[float, Severity]:
    """The population stability index beyond sampling noise, and what it amounts to."""
    counts = np.stack([before, after])[:, before + after > 0]
    sizes, freedom = counts.sum(axis=1, keepdims=True), counts.shape[1] - 1
    # Half a row more in each bin of the smaller side, and as much in proportion on the other.
    old, new = (counts / sizes + 0.5 / sizes.min()) / (1 + 0.5 * counts.shape[1] / sizes.min())
    index = float(np.sum((new - old) * np.log(new / old)))
    shift = max(0.0, index - freedom * float(np.sum(1 / sizes)))
    if not are_unlike(counts.astype(float), needed):
        return shift, "none"
    if shift >= _SERIOUS_SHIFT:
        return shift, "serious"
    return shift, "moderate" if shift >= _MODERATE_SHIFT else "none"


def _moved(what: str, start: float, end: float) -> str:
    return f"{what} went from {_percent(start)} to {_percent(end)} of rows."


def _percent(share: float) -> str:
    return f"{share:.0%}" if share == 0 or share >= 0.01 else f"{100 * share:.1g}%"
