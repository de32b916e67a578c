"""How long a search may go on."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from neurotab.base.errors import OptionError

USUAL_MINUTES = 2.0
_MOST_MINUTES, _MOST_TRIALS = 100_000, 100_000


@dataclass(frozen=True)
class Budget:
    """The search ends at whichever limit comes first."""

    minutes: float | None = None
    trials: int | None = None

    def __post_init__(self) -> None:
        for name, kind, most, wanted in (
            ("minutes", Real, _MOST_MINUTES, "a number above 0"),
            ("trials", Integral, _MOST_TRIALS, "a whole number from 1"),
        ):
            value = getattr(self, name)
            is_number = isinstance(value, kind) and not isinstance(value, bool)
            if value is not None and not (is_number and 0 < value <= most):
                raise OptionError(f"--{name} cannot be {value!r}. Give {wanted}, up to {most:,}.")

    @property
    def seconds(self) -> float:
        """For the whole command. A number of trials alone sets no limit on time."""
        if self.minutes is None and self.trials is not None:
            return math.inf
        return 60 * float(self.minutes or USUAL_MINUTES)
