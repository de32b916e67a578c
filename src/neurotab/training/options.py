"""What a user can ask of training: the one list of options, with their defaults and checks."""

import math
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import ClassVar, Literal, get_args

from neurotab.base.errors import OptionError, require_extra, suggest
from neurotab.base.files import PathLike
from neurotab.base.threads import Progress, silent
from neurotab.engine.job import Device
from neurotab.events.days import AsOf, Length, parse_length
from neurotab.network.library import load_recipe
from neurotab.network.recipe import Recipe
from neurotab.table import Data, Task
from neurotab.table.infer import as_markers
from neurotab.table.kinds.column import Direction
from neurotab.table.spelling import name_key
from neurotab.training.cluster import ClusterLike

Effort = Literal["fast", "normal", "best"]

_USUAL_MINUTES = 2.0
_MOST_MINUTES, _MOST_TRIALS = 100_000, 100_000
# Each option that Python could be given in another type: those that it may have, and in words.
_TYPES = (
    ("target", str, 'the name of a column, such as "Exited"'),
    ("kind", Mapping | None, 'a dict, such as {"Postcode": "category"}'),
    ("missing", Mapping | None, 'a dict, such as {"Glucose": 0}'),
    ("recipe", Recipe | str | os.PathLike | None, "a Recipe, a name or a path"),
    ("group", str | None, "the name of a column"),
    ("time", str | None, "the name of a column"),
    ("weight", str | None, "the name of a column"),
    ("per", str | None, "the name of a column"),
)
_CONFLICTS = (
    ("per", "test", "a log is tested on its own last period"),
    ("per", "group", "--per already keeps each subject's rows together"),
    ("test", "test-size", "each chooses the test rows"),
    ("test", "time", "each chooses the test rows"),
    ("recipe", "effort", "a recipe sets its own layers and epochs"),
    ("recipe", "compact", "a recipe is one network already"),
)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `neurotab.train`, which documents each."""

    # An estimator uses every column and row that it is given, and leaves judging to its caller.
    as_estimator: ClassVar[bool] = False

    target: str
    ignore: str | Sequence[str] = ()
    kind: Mapping[str, str] | None = None
    missing: Mapping[str, str | float | Sequence[str | float]] | None = None
    task: Task | None = None
    positive: str | float | None = None
    test: Data | None = None
    test_size: float | None = None
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    per: str | None = None
    horizon: Length | None = None
    active: Length | None = None
    as_of: AsOf | None = None
    join: Data | None = None
    increasing: str | Sequence[str] = ()
    decreasing: str | Sequence[str] = ()
    seed: int = 0
    effort: Effort = "normal"
    recipe: Recipe | PathLike | None = None
    compact: bool | None = None
    challengers: bool = False
    device: Device = "auto"
    cluster: ClusterLike = None
    report: PathLike | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    query: str | None = None
    table: str | None = None
    join_query: str | None = None
    join_table: str | None = None
    test_query: str | None = None
    test_table: str | None = None
    progress: Progress = silent

    def __post_init__(self) -> None:
        for name, expected, example in _TYPES:
            if not isinstance(value := getattr(self, name), expected):
                raise OptionError(
                    f"{name} takes {example}, not a value of type {type(value).__name__}."
                )
        for name, choices in (("effort", get_args(Effort)), ("device", get_args(Device))):
            if (value := getattr(self, name)) not in choices:
                raise OptionError(f"--{name} cannot be {value!r}. {suggest(str(value), choices)}")
        if not isinstance(self.seed, Integral) or not 0 <= self.seed < 2**32:
            raise OptionError(
                f"--seed cannot be {self.seed!r}. Give a whole number from 0 to 4294967295."
            )
        _ = self.directions
        if self.challengers:
            require_extra("sklearn", "--challengers")
        share = self.test_size
        if share is not None and not (isinstance(share, Real) and 0 < share < 1):
            raise OptionError(
                f"--test-size cannot be {share!r}. Give a share between 0 and 1, such as 0.2."
            )
        given = {
            "per": self.per is not None,
            "group": self.group is not None,
            "test": self.test is not None,
            "test-size": share is not None,
            "time": self.time_column is not None,
            "recipe": self.network is not None,
            "effort": self.effort != "normal",
            "compact": bool(self.compact),
        }
        for first, second, reason in _CONFLICTS:
            if given[first] and given[second]:
                raise OptionError(f"Give --{first} or --{second}, not both: {reason}.")
        self._check_log()

    def _check_log(self) -> None:
        for name in ("horizon", "active", "as_of", "join"):
            if (value := getattr(self, name)) is not None and self.per is None:
                raise OptionError(
                    f"--{name.replace('_', '-')} is for a log of events, so it needs --per: the "
                    "column that says whose each event is."
                )
            if value is not None and name in ("horizon", "active"):
                parse_length(name, value)
        if self.per is not None and self.time_column is None:
            raise OptionError("--per needs --time: the column that says when each event happened.")

    @property
    def files(self) -> tuple[object, ...]:
        """The options that may name a file, which no output may replace."""
        return self.test, self.recipe, self.join

    @property
    def time_column(self) -> str | None:
        """The column that `time` names. `none` names none, and stops the search for one."""
        return None if self.time is None or self.time.lower() == "none" else self.time

    @cached_property
    def ignored(self) -> tuple[str, ...]:
        """`ignore`, whether one column was given or several."""
        return (self.ignore,) if isinstance(self.ignore, str) else tuple(self.ignore)

    def ignores(self, column: str) -> bool:
        """Whether `ignore` or `kind` leaves a column out."""
        unused = (name for name, kind in (self.kind or {}).items() if kind == "unused")
        return name_key(column) in map(name_key, (*self.ignored, *unused))

    @cached_property
    def directions(self) -> tuple[tuple[str, Direction], ...]:
        """Each column that `increasing` or `decreasing` names, and which of them does."""
        pairs: list[tuple[str, Direction]] = []
        for direction in get_args(Direction):
            given = getattr(self, direction)
            is_list = isinstance(given, Collection) and not isinstance(given, str | Mapping)
            for name in () if given is None else given if is_list else [given]:
                if not isinstance(name, str):
                    raise OptionError(
                        f'{direction} takes the names of columns, such as ["Debt"], '
                        f"not a value of type {type(name).__name__}."
                    )
                pairs.append((str(name), direction))
        return tuple(pairs)

    def constrains(self, column: str) -> bool:
        """Whether `increasing` or `decreasing` names a column."""
        return any(name_key(name) == name_key(column) for name, _ in self.directions)

    @cached_property
    def markers(self) -> dict[str, tuple[str, ...]]:
        """`missing`, as text."""
        return {name: as_markers(cells) for name, cells in (self.missing or {}).items()}

    @cached_property
    def network(self) -> Recipe | None:
        """The one network to train in place of the default model."""
        return None if self.recipe is None else load_recipe(self.recipe)


class EstimatorOptions(Options):
    """The same options, from a scikit-learn estimator."""

    as_estimator = True


@dataclass(frozen=True, kw_only=True)
class TuneOptions(Options):
    """The options of `neurotab.tune`. The search ends at whichever limit comes first."""

    minutes: float | None = None
    trials: int | None = None
    journal: PathLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.journal, str | os.PathLike | None):
            given = type(self.journal).__name__
            raise OptionError(f"journal takes the path of a folder, not {given}.")
        for name, kind, most, wanted in (
            ("minutes", Real, _MOST_MINUTES, "a number above 0"),
            ("trials", Integral, _MOST_TRIALS, "a whole number from 1"),
        ):
            value = getattr(self, name)
            is_number = isinstance(value, kind) and not isinstance(value, bool)
            if value is not None and not (is_number and 0 < value <= most):
                raise OptionError(f"--{name} cannot be {value!r}. Give {wanted}, up to {most:,}.")

    @property
    def files(self) -> tuple[object, ...]:
        return *super().files, self.journal

    @cached_property
    def network(self) -> None:
        """Here a recipe is only a starting point. It changes neither the split nor the default."""
        return None

    @cached_property
    def start(self) -> Recipe | None:
        """One more design for the search to start from."""
        return None if self.recipe is None else load_recipe(self.recipe)

    @property
    def seconds(self) -> float:
        """For the whole command. A number of trials alone sets no limit on time."""
        if self.minutes is None and self.trials is not None:
            return math.inf
        return 60 * float(self.minutes or _USUAL_MINUTES)
