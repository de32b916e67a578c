"""What a model of a log predicts, and what happened in the horizon after an as-of day."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from neurotab.base.arrays import Ints
from neurotab.events.log import Log, label_code

INACTIVE = "inactive"
# Of a sum, so that neither the order of its terms nor a refund leaves a trace of rounding.
DECIMALS = 8


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """No event, the sum of a column, an event with some value, or a label of the joined table."""

    kind: Literal["inactive", "sum", "event", "label"]
    column: str = ""
    value: str = ""

    @property
    def name(self) -> str:
        """That of the target."""
        return f"{self.column}={self.value}" if self.kind == "event" else self.column or INACTIVE

    @property
    def classes(self) -> tuple[str, ...]:
        """The other class and the positive one, where the log decides between two."""
        return {"inactive": ("active", INACTIVE), "event": ("no", "yes")}.get(self.kind, ())

    def meaning(self, horizon: int) -> str:
        """The outcome, as a phrase."""
        what = {"inactive": "no event", "sum": "its sum", "event": "such an event"}
        if self.kind == "label":
            return "a label of the joined table"
        return f"{what[self.kind]} in the next {in_days(horizon)}"

    def happened(self, log: Log, subjects: Ints, days: Ints, horizon: int) -> pl.Series:
        """Each subject's outcome in the horizon after its day. The log must reach that far."""
        starts, stops = log.until(subjects, days), log.until(subjects, days + horizon)
        if self.kind == "inactive":
            return pl.Series(self.name, self.classes).gather((stops == starts).astype(np.intp))
        totals = np.zeros(len(subjects))
        for rows, events in log.stretches(starts, stops):
            cells = log.cells[self.column].gather(events)
            if self.kind == "event":
                cells = (cells == label_code(self.value)).cast(pl.Float64)
            totals += np.bincount(rows, cells.fill_null(0).to_numpy(), len(totals))
        if self.kind == "event":
            return pl.Series(self.name, self.classes).gather((totals > 0).astype(np.intp))
        return pl.Series(self.name, totals).round(DECIMALS)


def in_days(days: int) -> str:
    """Return words such as "day" or "90 days", to follow "last" or "next"."""
    return "day" if days == 1 else f"{days} days"
