"""Synthetic tables whose rows may belong together, each with the rows that come after it.

A table's number decides everything about it. The first half have structure that can flatter a
score or cost a real input. The second half have independent rows, with harmless look-alikes.

A design is a few steps. Each adds columns to a `_Draft`, and their effects to a hidden score from
which the target is drawn. Training rows and next rows are drawn together, and cut apart last.
"""

# ruff: noqa: RUF001

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from numpy.random import Generator

TASKS = ("binary", "multiclass", "regression")
CLASSES = TASKS[:2]
MATTERS = 0.05  # the share of the hidden score's variance from which an input counts as real

_WORDS = """
id date time customer number count price total result code index key year town status weight amount
harbour ledger Kunde Datum Nummer Betrag Größe Ort Menge Zeit Wert Stufe Gebühr Lager cliente fecha
importe número ciudad año tamaño nivel saldo código client montant numéro ville durée côté poids
clé taux période klient kwota miasto ilość wartość dzień poziom źródło клиент дата сумма номер
город вес уровень итог срок 顧客 日付 金額 番号 都市 重さ 区分 結果 数量 müşteri tarih tutar şehir
sayı değer ağırlık süre prezzo città valore giorno preço região bedrag klant aantal πελάτης ποσό
客户 价格 地区 고객 날짜 수량 asiakas määrä ügyfél összeg
"""
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmprstvz" for vowel in "aeiou"]


@dataclass(frozen=True)
class Plan:
    """What a table's number settles before any row is drawn."""

    number: int
    family: str
    design: str
    structured: bool
    held_out: bool  # kept out of every decision about neurotab's checks
    rows: int


@dataclass(frozen=True)
class StructuredTable:
    frame: pl.DataFrame
    next_rows: pl.DataFrame
    next_subjects: np.ndarray  # (next row,); rows are independent only across subjects
    target: str
    task: str
    ignore: list[str]
    roles: dict[str, str]  # what each column really is
    real_inputs: list[str]
    leaks: list[str]
    wild_rows: int  # training rows whose target is wrong
    settled: bool  # whether the training rows show what the next rows will be like


class _Draft:
    """Every array has the training rows first, and then the next rows."""

    def __init__(self, rng: Generator, rows: int) -> None:
        self.rng, self.rows = rng, rows
        self.total = rows + int(rng.integers(2000, 4001))
        self.columns: dict[str, pl.Series] = {}  # by role
        self.effects: dict[str, np.ndarray] = {}  # by role; they add up to the hidden score
        self.tasks: Sequence[str] = TASKS
        self.noise = rng.uniform(0.2, 1.2)  # beside a hidden score whose spread is 1
        self.subject = np.arange(self.total)
        self.fixed_share = 0.0  # of the ordinary inputs, which stay the same for a subject
        self.fixed_outcome = False
        self.order = rng.random(self.total)  # the file is sorted by this
        self.rule: np.ndarray | None = None  # values whose bands are the classes, exactly
        self.outcome = np.empty(0)  # numbers, or positions of classes
        self.afterwards: list[Callable[[], None]] = []  # steps that need the outcome
        self.ignore: list[str] = []
        self.leaks: list[str] = []
        self.wild_rows = 0
        self.settled = True

    @property
    def is_next(self) -> np.ndarray:
        return np.arange(self.total) >= self.rows

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def add(self, role: str, cells, effect: np.ndarray | None = None, size: float = 1.0) -> None:
        """Add a column, and its effect with a spread of `size` over the training rows."""
        self.columns[role] = pl.Series(cells)
        if effect is not None:
            seen = effect[: self.rows]
            self.effects[role] = size * (effect - seen.mean()) / (seen.std() or 1.0)

    def blank(self, role: str, where: np.ndarray) -> None:
        self.columns[role] = self.columns[role].scatter(np.flatnonzero(where), None)

    def normal(self, fixed: bool = False) -> np.ndarray:
        values = self.rng.normal(size=self.total)
        return values[self.subject] if fixed else values

    def positions(self) -> np.ndarray:
        """Each row's place in the training file, or in the file that follows it."""
        return np.argsort(np.lexsort((self.order, self.is_next)))


def _tokens(rng: Generator, count: int) -> np.ndarray:
    """Distinct made-up words."""
    digits = np.unravel_index(
        rng.choice(len(_SYLLABLES) ** 3, count, replace=False), [len(_SYLLABLES)] * 3
    )
    return np.array(["".join(word) for word in np.array(_SYLLABLES)[np.array(digits).T]])


def _names(rng: Generator, count: int) -> list[str]:
    words, style = _WORDS.split(), rng.random()
    if style < 0.25:
        return _tokens(rng, count).tolist()
    if style < 0.35:
        return [f"v{number}" for number in rng.choice(100, count, replace=False)]
    pairs = rng.choice(words, (count, 2), replace=False).tolist()
    return ["_".join(pair) if rng.random() < 0.3 else pair[0] for pair in pairs]


def _identifiers(draft: _Draft, owner: np.ndarray, as_text: bool) -> np.ndarray:
    """An id for each owner, handed out in turn or at random."""
    count = owner.max() + 1
    numbers = draft.pick(np.arange(count), draft.rng.choice(900_000, count, replace=False))
    numbers = numbers + draft.pick(1, 1001, 100_000, 15_000_000)
    if as_text:
        template = draft.pick("C{:06d}", "k-{}", "u{:x}z")
        numbers = np.array([template.format(number) for number in numbers])
    return numbers[owner]


def _dates(draft: _Draft, days: np.ndarray, first: str = "2016-01-01", clock: bool = False):
    """Dates or timestamps, typed or as text."""
    start = np.datetime64(first) + draft.rng.integers(1500)
    if clock:
        stamps = (start + (days * 86_400).astype("timedelta64[s]")).astype("datetime64[ms]")
        return draft.pick(pl.Series(stamps), pl.Series(stamps).dt.strftime("%Y-%m-%d %H:%M:%S"))
    dates = pl.Series(start + np.floor(days).astype("timedelta64[D]"))
    return draft.pick(dates, dates.dt.strftime("%Y-%m-%d"))


def _uneven(rng: Generator, levels: int, size: int) -> np.ndarray:
    shares = rng.lognormal(sigma=rng.uniform(0, 0.9), size=levels)
    return rng.choice(levels, size, p=shares / shares.sum())


def _measurement(draft: _Draft, z: np.ndarray) -> np.ndarray:
    """Standard normal values as a column might hold them."""
    return draft.pick(
        np.round(50 + 12 * z, 1),
        np.round(z, 3),
        np.round(np.exp(6 + 0.7 * z), 2),
        np.round(2500 + 400 * z).astype(int),
    )


def _curve(draft: _Draft, z: np.ndarray) -> np.ndarray:
    return draft.pick(1, -1) * draft.pick(z, z, np.tanh(1.5 * z), np.maximum(z, 0), np.abs(z))


def _ordinary_inputs(draft: _Draft, count: int) -> None:
    """Numbers and categories. The first two are numbers that matter; many others do not."""
    rng = draft.rng
    fixed = max(2, round(draft.fixed_share * count)) if draft.fixed_share else 0
    for index in range(count):
        z = draft.normal(fixed=index < fixed)
        kind = "number" if index < 2 else draft.pick("number", "number", "category", "grade")
        if kind == "number":
            cells, effect = _measurement(draft, z), _curve(draft, z)
        else:
            levels = rng.integers(2, 9)
            level = np.digitize(z, np.linspace(-1.3, 1.3, levels + 1)[1:-1])
            cells = level if kind == "grade" else _tokens(rng, levels)[level]
            effect = level if kind == "grade" else rng.normal(size=levels)[level]
        size = rng.uniform(0.4, 0.8) if index < 2 else draft.pick(0, rng.uniform(0.1, 0.5))
        draft.add(f"{'fixed ' * (index < fixed)}{kind} {index}", cells, effect, size)


# Subjects


def _visits(draft: _Draft, usual: int, even: bool) -> np.ndarray:
    """Each row's subject. No subject has both training rows and next rows."""
    counts = np.full(draft.total, usual) if even else draft.rng.geometric(1 / usual, draft.total)
    owners = np.repeat(np.arange(draft.total), counts)[: draft.total]
    return owners + draft.is_next


def _subject_effect(draft: _Draft, identifier: str) -> None:
    draft.fixed_share = draft.rng.uniform(0.4, 0.85)
    draft.effects["subject"] = draft.rng.uniform(0.5, 1.3) * draft.normal(fixed=True)
    if identifier != "absent":
        as_text = identifier == "text" or (identifier == "ignored" and draft.pick(True, False))
        draft.add("subject id", _identifiers(draft, draft.subject, as_text))
    if identifier == "ignored":
        draft.ignore.append("subject id")


def _subjects(draft: _Draft, identifier: str, even: bool) -> None:
    usual = draft.rng.integers(3, min(24, draft.rows // 50) + 1)
    draft.subject = _visits(draft, usual, even)
    draft.fixed_outcome = draft.rng.random() < 0.3
    draft.order = draft.pick(draft.order, draft.subject)
    _subject_effect(draft, identifier)


def _near_copies(draft: _Draft, even: bool) -> None:
    draft.subject = _visits(draft, draft.rng.integers(2, 6), even)
    draft.fixed_share, draft.fixed_outcome = 1.0, True
    draft.noise = max(draft.noise, 0.6)
    draft.order = draft.pick(draft.order, draft.subject)

    def jitter() -> None:
        for role in ["fixed number 0", "fixed number 1"][: draft.pick(1, 2)]:
            cells = draft.columns[role].to_numpy()
            moved = cells + draft.rng.uniform(0.003, 0.03) * cells.std() * draft.normal()
            draft.columns[role] = pl.Series(moved.round(4))

    draft.afterwards.append(jitter)


def _panel(draft: _Draft, identifier: str, same: bool, shape: str | None) -> None:
    """Customers month after month. The next rows are later months, of the same or of others."""
    rng, coming = draft.rng, draft.total - draft.rows
    months = int(rng.integers(8, min(30, draft.rows // 30) + 1))
    ahead = round(months * 0.225)
    subject, month = np.divmod(np.arange(draft.rows), months)
    known = subject.max() + 1
    # A small panel has too few later months to score, so each is drawn several times over.
    later = rng.integers(known, size=coming) if same else known + np.arange(coming) // ahead
    draft.subject = np.concatenate([subject, later])
    month = np.concatenate([month, months + np.arange(coming) % ahead])
    _subject_effect(draft, identifier)
    first = np.datetime64("2018-01") + rng.integers(48)
    effect = _trend_shape(draft, shape, month / months) if shape else None
    draft.add("month", (first + month).astype("datetime64[D]"), effect, rng.uniform(0.5, 1.2))
    draft.order = draft.pick(draft.order, month, draft.subject * 100 + month)
    draft.settled = not same and not shape


# Time


def _timeline(draft: _Draft, span: float, clock: bool) -> np.ndarray:
    """Days since the start. The next rows run on for a fifth to a quarter of the span."""
    share = draft.rng.random(draft.total)
    days = span * np.where(draft.is_next, 1 + share * draft.rng.uniform(0.2, 0.25), share)
    draft.order = draft.pick(draft.order, days, days)
    return days if clock else np.floor(days)


def _trend_shape(draft: _Draft, shape: str, time: np.ndarray) -> np.ndarray:
    """`time` runs from 0 to 1 over the training rows."""
    if shape == "growing":
        return np.exp(draft.rng.uniform(1, 2.5) * time)
    if shape == "level shift":
        return draft.pick(1.0, -1.0) * (time > draft.rng.uniform(0.4, 0.9))
    return draft.pick(1, 1, -1) * time


def _trend(draft: _Draft, shape: str, clock: bool) -> None:
    span = int(draft.rng.integers(120, 1800))
    days = _timeline(draft, span, clock)
    dates, time = _dates(draft, days, clock=clock), days / span
    draft.settled = False
    if shape == "drifting":
        z = draft.normal()
        draft.add("time", dates)
        slope = 1 - draft.rng.uniform(1, 2.2) * time
        draft.add("drifting input", _measurement(draft, z), z * slope, draft.rng.uniform(0.7, 1.4))
    else:
        draft.add("time", dates, _trend_shape(draft, shape, time), draft.rng.uniform(0.5, 1.8))


def _season(draft: _Draft, periods: Sequence[str], trend: bool) -> None:
    rng, clock = draft.rng, draft.pick(True, False)
    span = int(rng.integers(730, 1600) if "yearly" in periods else rng.integers(90, 700))
    days = _timeline(draft, span, clock)
    effect = trend * rng.uniform(1.5, 4) * _trend_shape(draft, "linear", days / span)
    if "weekly" in periods:
        effect = effect + rng.normal(size=7)[days.astype(int) % 7]
    if "yearly" in periods:
        effect = effect + 1.4 * np.sin(2 * np.pi * (days / 365.25 + rng.random()))
    draft.add("time", _dates(draft, days, clock=clock), effect, rng.uniform(0.7, 1.6))
    draft.settled = False


# Real inputs that look like identifiers or leaks


def _places(draft: _Draft, written: str, coordinates: bool) -> None:
    rng = draft.rng
    count = rng.integers(30, min(200, draft.rows // 10) + 1)
    seen = _uneven(rng, count, draft.rows)
    place = np.concatenate([seen, rng.choice(seen, draft.total - draft.rows)])
    if written == "names":
        cells = np.char.capitalize(_tokens(rng, count))[place]
    else:
        cells = _identifiers(draft, place, as_text=written == "codes")
    north, east, own = rng.normal(size=(3, count))
    effect = own + rng.uniform(0, 1) * north
    draft.add("place", cells, effect[place], rng.uniform(0.8, 2.5))
    if coordinates:
        draft.add("latitude", (48 + 2 * north).round(4)[place])
        draft.add("longitude", (11 + 3 * east).round(4)[place])
    draft.order = draft.pick(draft.order, draft.order, place + draft.order)
    draft.settled = False


def _count(draft: _Draft, spread: str) -> None:
    rng = draft.rng
    if spread == "small":
        counts = 1 + rng.poisson(rng.uniform(2, 12), draft.total)
    elif spread == "wide":
        counts = rng.integers(1, rng.integers(40, 400), draft.total)
    else:
        counts = rng.negative_binomial(2, 1 / rng.uniform(10, 80), draft.total)
    draft.add("count", counts, draft.pick(counts, np.sqrt(counts)), rng.uniform(1, 3))


def _evenly_spaced(draft: _Draft, steps: Sequence[float], repeats: int = 1) -> None:
    """A depth or a dose, measured at fixed steps. The next rows fall within the same stretch."""
    rng, stops = draft.rng, draft.rows // repeats
    coming = rng.integers(stops, size=draft.total - draft.rows)
    stop = np.concatenate([np.arange(draft.rows) % stops, coming])
    share = stop / stops
    effect = draft.pick(share, np.sqrt(share), share + 0.3 * np.sin(rng.uniform(5, 14) * share))
    cells = np.round(draft.pick(0, 10, 250) + stop * draft.pick(*steps), 2)
    draft.add("spaced measurement", cells, effect, rng.uniform(1.2, 4))
    draft.order = draft.pick(draft.order, np.arange(draft.total), np.arange(draft.total))


def _strong_number(draft: _Draft, tasks: Sequence[str], bent: bool = False) -> None:
    """Like the distance behind a fare, it explains some 90% to 99% of the hidden score."""
    amount = draft.rng.gamma(draft.rng.uniform(2, 5), 3, draft.total).round(2)
    effect = np.sqrt(amount) if bent else amount
    draft.add("strong input", amount, effect, draft.rng.uniform(4, 10))
    draft.tasks, draft.noise = tasks, draft.rng.uniform(0.05, 0.2)


def _strong_category(draft: _Draft) -> None:
    levels = draft.rng.integers(6, 20)
    level = draft.rng.integers(levels, size=draft.total)
    draft.add("strong input", _tokens(draft.rng, levels)[level], level, draft.rng.uniform(4, 8))
    draft.tasks, draft.noise = ["regression"], draft.rng.uniform(0.1, 0.25)


def _threshold_rule(draft: _Draft, task: str) -> None:
    draft.rule = _measurement(draft, draft.normal())
    draft.add("strong input", draft.rule, draft.rule, 100)
    draft.tasks = [task]


# Leaks and wild targets


def _leak(draft: _Draft, disguise: str) -> None:
    only = {"copied": TASKS, "another unit": ["regression"], "gaps": ["binary"]}
    draft.tasks = only.get(disguise, CLASSES)
    draft.leaks.append("leak")
    draft.afterwards.append(partial(_add_leak, draft, disguise))


def _add_leak(draft: _Draft, disguise: str) -> None:
    rng, outcome = draft.rng, draft.outcome
    if disguise == "rising reference":
        draft.order = np.where(draft.is_next, 0, outcome) + rng.random(draft.total)
        references = 10_000 + rng.integers(1, draft.pick(2, 5, 40), draft.total).cumsum()
        draft.add("leak", references[draft.positions()])
        return
    if disguise == "gaps":
        dates = _dates(draft, rng.uniform(0, 700, draft.total))
        reasons = rng.choice(_tokens(rng, 5), draft.total)
        draft.add("leak", draft.pick(_measurement(draft, draft.normal()), dates, reasons))
        draft.blank("leak", draft.is_next | (outcome == draft.pick(0, 1)))
        return
    if disguise == "copied":
        cells = draft.columns["target"]
    elif disguise == "another unit":
        factor, offset = draft.pick((1.8, 32), (0.4536, 0), (100, 0), (1.19, 0), (-1, 5000))
        cells = (outcome * factor + offset).round(draft.pick(2, 4))
    elif disguise == "clusters":
        cells = (20 + 40 * rng.permutation(outcome.max() + 1)[outcome] + draft.normal()).round(2)
    else:
        labels = _tokens(rng, 9) if disguise == "relabelled" else 10 * rng.permutation(9)
        cells = labels[outcome]
    # When a prediction is wanted, the column is still empty, or holds an unrelated value.
    source = np.where(draft.is_next, rng.integers(draft.rows, size=draft.total), range(draft.total))
    draft.add("leak", pl.Series(cells).gather(source))
    if rng.random() < 0.5:
        draft.blank("leak", draft.is_next)


def _wild(draft: _Draft, factor: int = 0, codes: Sequence[int] = ()) -> None:
    """Multiply a few training targets by `factor`, or put a code for unknown in some."""
    draft.tasks = ["regression"]

    def spoil() -> None:
        rng, target = draft.rng, draft.outcome.copy()
        count = rng.integers(1, 4) if factor else round(draft.rows * rng.uniform(0.01, 0.06))
        rows = rng.choice(draft.rows, count, replace=False)
        if factor:
            target[rows] *= factor
        else:
            code = draft.pick(*codes)
            while 0 < code < 3 * target.max():
                code = 10 * code + 9
            target[rows] = code
        draft.add("target", target)
        draft.wild_rows = int(count)

    draft.afterwards.append(spoil)


# Harmless look-alikes


def _birth_dates(draft: _Draft, matter: bool) -> None:
    days = draft.rng.uniform(0, 365 * 55, draft.total)
    dates = _dates(draft, days, first="1945-01-01")
    draft.add("birth date", dates, days if matter else None, draft.rng.uniform(0.5, 1.8))


def _idle_dates(draft: _Draft, clock: bool) -> None:
    days = _timeline(draft, int(draft.rng.integers(60, 1800)), clock)
    draft.add("idle date", _dates(draft, days, clock=clock))


def _whole_numbers(draft: _Draft, most: int) -> None:
    for index in range(draft.rng.integers(2, 6)):
        values = _uneven(draft.rng, draft.rng.integers(2, most + 1), draft.total)
        draft.add(f"whole number {index}", values + 1, values, draft.pick(0, 0.3, 0.7))


def _correlated(draft: _Draft, coarse: bool) -> None:
    shared = draft.normal()
    for index in range(draft.rng.integers(2, 6)):
        z = shared + draft.rng.uniform(0.1, 0.6) * draft.normal()
        cells = np.round(20 + 4 * z).astype(int) if coarse else _measurement(draft, z)
        draft.add(f"correlated {index}", cells, z, draft.rng.uniform(0.1, 0.5))


def _many_levels(draft: _Draft, size: float, nested: bool = False) -> None:
    levels = draft.rng.integers(15, min(300, draft.rows // 12) + 1)
    level = _uneven(draft.rng, levels, draft.total)
    effect = draft.rng.normal(size=levels)[level]
    draft.add("many levels", _tokens(draft.rng, levels)[level], effect, size)
    if nested:
        draft.add("parent level", _tokens(draft.rng, 6)[level % 6])


def _derived(draft: _Draft, formula: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> None:
    first, second = draft.rng.lognormal(3, 0.4, (2, draft.total)).round(1)
    draft.add("source 0", first, first, draft.rng.uniform(0.3, 0.9))
    draft.add("source 1", second, second, draft.rng.uniform(0, 0.6))
    draft.add("derived", formula(first, second).round(2))


def _gaps(draft: _Draft, informative: bool) -> None:
    """Gaps at random, or gaps that say a little about the outcome and are there in time."""
    for index in range(draft.rng.integers(1, 4)):
        z, missing = draft.normal(), draft.rng.random(draft.total) < draft.rng.uniform(0.05, 0.7)
        effect = np.where(missing, 1.5 * informative, z)
        draft.add(f"gappy {index}", _measurement(draft, z), effect, draft.rng.uniform(0.3, 0.9))
        draft.blank(f"gappy {index}", missing)


def _heavy_tail(draft: _Draft, tail: str) -> None:
    draft.tasks = ["regression"]

    def stretch() -> None:
        rng, z = draft.rng, (draft.outcome - draft.outcome.mean()) / draft.outcome.std()
        if tail == "lognormal":
            amounts = np.exp(6 + rng.uniform(0.8, 1.7) * z)
        elif tail == "Pareto":
            amounts = np.exp(5 + 0.6 * z) * (1 + rng.pareto(rng.uniform(1.7, 3), draft.total))
        elif tail == "claims":
            amounts = (z > rng.uniform(0, 1.1)) * np.exp(7 + 0.4 * z + draft.normal())
        else:
            amounts = 100 * (z + 0.6 * rng.standard_t(rng.uniform(2.2, 4), draft.total))
        draft.add("target", amounts.round(2))

    draft.afterwards.append(stretch)


# The designs

_Step = Callable[[_Draft], None]
_Designs = dict[str, list[_Step]]


def _step(function: Callable, *arguments: object, **options: object) -> _Step:
    return lambda draft: function(draft, *arguments, **options)


_EVEN = {"even": True, "uneven": False}
_CLOCK = {"dates": False, "timestamps": True}
_LEAKS = ["copied", "another unit", "relabelled", "recoded", "clusters", "gaps", "rising reference"]

# Each family has its number of tables, and its designs. Three tables in a row share a design.
_STRUCTURED: dict[str, tuple[int, _Designs]] = {
    "subjects": (
        30,
        {
            f"{identifier} id, {name}": [_step(_subjects, identifier, even)]
            for identifier in ["text", "number", "ignored", "absent"]
            for name, even in _EVEN.items()
        }
        | {f"near copies, {name}": [_step(_near_copies, even)] for name, even in _EVEN.items()},
    ),
    "trends": (
        24,
        {
            f"{shape}, {name}": [_step(_trend, shape, clock)]
            for shape in ["linear", "growing", "level shift", "drifting"]
            for name, clock in _CLOCK.items()
        },
    ),
    "seasons": (
        18,
        {
            " and ".join(periods) + ", trend" * trend: [_step(_season, periods, trend)]
            for periods in [["weekly"], ["yearly"], ["weekly", "yearly"]]
            for trend in [False, True]
        },
    ),
    "places": (
        18,
        {
            written + ", coordinates" * coordinates: [_step(_places, written, coordinates)]
            for written in ["names", "codes", "numbers"]
            for coordinates in [False, True]
        },
    ),
    "counts": (
        18,
        {f"{spread} count": [_step(_count, spread)] for spread in ["small", "wide", "skewed"]}
        | {
            "fractional steps": [_step(_evenly_spaced, [0.1, 0.25, 0.5])],
            "whole steps": [_step(_evenly_spaced, [2, 5, 10])],
            "repeated steps": [_step(_evenly_spaced, [0.5, 1, 5], repeats=6)],
        },
    ),
    "strong": (
        18,
        {
            "fare": [_step(_strong_number, ["regression"])],
            "bent fare": [_step(_strong_number, ["regression"], bent=True)],
            "number behind classes": [_step(_strong_number, CLASSES)],
            "tariff": [_strong_category],
            "threshold": [_step(_threshold_rule, "binary")],
            "bands": [_step(_threshold_rule, "multiclass")],
        },
    ),
    "leaks": (21, {disguise: [_step(_leak, disguise)] for disguise in _LEAKS}),
    "wild": (
        18,
        {f"times {factor}": [_step(_wild, factor)] for factor in [10, 100, 1000]}
        | {
            "far negative code": [_step(_wild, codes=[-999, -9999])],
            "near negative code": [_step(_wild, codes=[-1, -9, -99])],
            "nines": [_step(_wild, codes=[999, 9999, 999_999])],
        },
    ),
    "mixtures": (
        39,
        {
            "panel, trend, same customers": [_step(_panel, "text", True, "linear")],
            "panel, growth, same customers": [_step(_panel, "number", True, "growing")],
            "panel, trend, new customers": [_step(_panel, "number", False, "linear")],
            "panel, no id, shift, new customers": [_step(_panel, "absent", False, "level shift")],
            "panel, new customers": [_step(_panel, "ignored", False, None)],
            "places, trend": [_step(_places, "names", True), _step(_trend, "linear", False)],
            "places, season, count": [
                _step(_places, "numbers", False),
                _step(_season, ["weekly"], True),
                _step(_count, "wide"),
            ],
            "subjects, leak": [_step(_subjects, "number", False), _step(_leak, "relabelled")],
            "subjects, wild": [_step(_subjects, "text", True), _step(_wild, codes=[-999])],
            "subjects, count": [_step(_subjects, "absent", False), _step(_count, "skewed")],
            "trend, wild": [_step(_trend, "growing", True), _step(_wild, 100)],
            "trend, leak": [_step(_trend, "linear", False), _step(_leak, "gaps")],
            "fare, leak, wild": [
                _step(_strong_number, ["regression"]),
                _step(_leak, "another unit"),
                _step(_wild, 100),
            ],
        },
    ),
}
_PLAIN: dict[str, tuple[int, _Designs]] = {
    "ordinary": (18, {"ordinary": []}),
    "birth-dates": (
        24,
        {"age matters": [_step(_birth_dates, True)], "no effect": [_step(_birth_dates, False)]},
    ),
    "idle-dates": (24, {name: [_step(_idle_dates, clock)] for name, clock in _CLOCK.items()}),
    "whole-numbers": (24, {f"up to {most}": [_step(_whole_numbers, most)] for most in [5, 25]}),
    "correlated": (
        24,
        {"fine": [_step(_correlated, False)], "coarse": [_step(_correlated, True)]},
    ),
    "many-levels": (
        18,
        {
            "no effect": [_step(_many_levels, 0)],
            "an effect": [_step(_many_levels, 0.6)],
            "nested": [_step(_many_levels, 0.4, nested=True)],
        },
    ),
    "derived": (
        18,
        {
            "sum": [_step(_derived, np.add)],
            "ratio": [_step(_derived, np.divide)],
            "band": [_step(_derived, lambda first, _: first // 5)],
        },
    ),
    "gaps": (12, {"at random": [_step(_gaps, False)], "informative": [_step(_gaps, True)]}),
    "heavy-tails": (
        24,
        {tail: [_step(_heavy_tail, tail)] for tail in ["lognormal", "Pareto", "claims", "returns"]},
    ),
    "several": (
        18,
        {
            "two dates, gaps": [
                _step(_birth_dates, True),
                _step(_idle_dates, False),
                _step(_gaps, False),
            ],
            "levels, whole numbers": [_step(_many_levels, 0.4), _step(_whole_numbers, 10)],
            "date, heavy tail": [_step(_idle_dates, True), _step(_heavy_tail, "lognormal")],
        },
    ),
}
FAMILIES = _STRUCTURED | _PLAIN


def plans() -> list[Plan]:
    """Return every table's plan, in the order of their numbers."""
    planned: list[Plan] = []
    for half, families in enumerate([_STRUCTURED, _PLAIN]):
        shares = np.linspace(0, 1, sum(count for count, _ in families.values()))
        logs = np.interp(shares, [0, 0.75, 0.96, 1], np.log([300, 3000, 20_000, 50_000]))
        sizes = iter(np.random.default_rng(half).permutation(np.exp(logs)).tolist())
        for family, (count, designs) in families.items():
            for seed in range(count):
                design = list(designs)[seed // 3 % len(designs)]
                rows = round(next(sizes))
                planned.append(Plan(len(planned), family, design, not half, seed % 3 == 2, rows))
    return planned


def generate(plan: Plan) -> StructuredTable:
    draft = _Draft(np.random.default_rng([1, plan.number]), plan.rows)
    rng = draft.rng
    for step in FAMILIES[plan.family][1][plan.design]:
        step(draft)
    has_row_id = rng.random() < 0.3
    taken = len(draft.columns) + len(draft.leaks) + has_row_id + 1
    _ordinary_inputs(draft, max(3, rng.integers(4, 15) - taken))
    task = draft.pick(*draft.tasks)
    real = _draw_target(draft, task)
    for step in draft.afterwards:
        step()
    positions = draft.positions()
    if has_row_id:
        draft.add("row id", _identifiers(draft, positions, draft.pick(True, False)))

    roles = rng.permutation(list(draft.columns)).tolist()
    name = dict(zip(roles, _names(rng, len(roles)), strict=True))
    order = np.argsort(positions)
    whole = pl.DataFrame({name[role]: draft.columns[role] for role in roles})[order]
    return StructuredTable(
        frame=whole[: plan.rows],
        next_rows=whole[plan.rows :],
        next_subjects=draft.subject[order][plan.rows :],
        target=name["target"],
        task=task,
        ignore=[name[role] for role in draft.ignore],
        roles={name[role]: role for role in roles},
        real_inputs=[name[role] for role in real],
        leaks=[name[role] for role in draft.leaks],
        wild_rows=draft.wild_rows,
        settled=draft.settled,
    )


def _draw_target(draft: _Draft, task: str) -> list[str]:
    """Add the target, and return the roles of the columns that matter to it."""
    rng, seen = draft.rng, slice(draft.rows)
    effects = draft.effects
    if draft.fixed_outcome:
        # One outcome for a subject cannot follow from inputs that change between its rows.
        effects = {
            role: effect
            for role, effect in effects.items()
            if np.array_equal(effect, _first_of_subject(draft, effect))
        }
    score = sum(effects.values())
    spread = score[seen].std()
    hidden = score / spread + draft.noise * draft.normal(fixed=draft.fixed_outcome)
    if task == "regression":
        lifted = hidden - hidden.min() + rng.uniform(1, 8)
        draft.outcome = (lifted * draft.pick(3, 10, 40, 700)).round(2)
        draft.add("target", draft.outcome)
    else:
        count = 2 if task == "binary" else rng.integers(3, 6)
        shares = rng.uniform(1, 6 if task == "binary" else 3, count)
        values = hidden if draft.rule is None else draft.rule
        # The cuts are set over all rows, so that a trend leaves the next rows several classes.
        pooled = np.concatenate([values[seen], values[draft.rows :][: draft.rows // 2]])
        cuts = np.quantile(pooled, shares.cumsum()[:-1] / shares.sum())
        draft.outcome = np.digitize(values, cuts)
        labels = _tokens(rng, count)
        if task == "binary":
            labels = draft.pick(labels, np.array([0, 1]), np.array(["no", "yes"]))
        draft.add("target", labels[draft.outcome])
    return [
        role
        for role, effect in effects.items()
        if role in draft.columns and effect[seen].var() >= MATTERS * spread**2
    ]


def _first_of_subject(draft: _Draft, values: np.ndarray) -> np.ndarray:
    _, first, subject = np.unique(draft.subject, return_index=True, return_inverse=True)
    return values[first][subject]
