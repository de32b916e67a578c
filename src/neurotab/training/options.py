"""What a user can ask of training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Literal, get_args

from neurotab.base.errors import OptionError, suggest
from neurotab.engine.job import Device
from neurotab.network.recipe import Recipe
from neurotab.table import Data, Kind, Task

Effort = Literal["fast", "normal", "best"]


@dataclass(frozen=True, kw_only=True)
class Options:
    """`train`'s options, checked. `neurotab.train` documents each."""

    target: str
    ignore: Sequence[str] = ()
    kind: Mapping[str, Kind] = field(default_factory=dict)
    missing: Mapping[str, Sequence[str | float]] = field(default_factory=dict)
    task: Task | None = None
    positive: str | float | None = None
    test: Data | None = None
    test_size: float | None = None
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    seed: int = 0
    effort: Effort = "normal"
    recipe: Recipe | None = None
    compact: bool = False
    device: Device = "auto"
    encoding: str = "utf-8"
    sheet: str | None = None
    # An estimator uses every column and row that it is given, and leaves judging to its caller.
    as_estimator: bool = False

    def __post_init__(self) -> None:
        for name, choices in (("effort", get_args(Effort)), ("device", get_args(Device))):
            if (value := getattr(self, name)) not in choices:
                raise OptionError(f"--{name} cannot be {value!r}. {suggest(str(value), choices)}")
        if not isinstance(self.seed, Integral) or not 0 <= self.seed < 2**32:
            raise OptionError(
                f"--seed cannot be {self.seed!r}. Give a whole number from 0 to 4294967295."
            )
        share = self.test_size
        if share is not None and not (isinstance(share, Real) and 0 < share < 1):
            raise OptionError(
                f"--test-size cannot be {share!r}. Give a share between 0 and 1, such as 0.2."
            )
        given = {
            "test": self.test is not None,
            "test-size": share is not None,
            "time": self.time is not None,
            "recipe": self.recipe is not None,
            "effort": self.effort != "normal",
            "compact": self.compact,
        }
        for first, second, reason in _CONFLICTS:
            if given[first] and given[second]:
                raise OptionError(f"Give --{first} or --{second}, not both: {reason}.")


_CONFLICTS = (
    ("test", "test-size", "each chooses the test rows"),
    ("test", "time", "each chooses the test rows"),
    ("recipe", "effort", "a recipe sets its own layers and epochs"),
    ("recipe", "compact", "a recipe is one network already"),
)
