"""What a search of network designs found."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from neurotab.network.recipe import Recipe

State = Literal["finished", "stopped", "diverged"]


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One design that was tried."""

    recipe: Recipe
    state: State
    loss: float | None  # over the search's folds, where it finished
    is_start: bool  # a recipe that the search started from
    share: float = 0.0  # of the model's blend


@dataclass(frozen=True, kw_only=True)
class Leaderboard:
    """Every design, the best first, and how the model compares with the default."""

    entries: tuple[Entry, ...]
    metric: Literal["log_loss", "rmse"]
    rows: int  # those that the search saw
    resumed: int  # trials that came from the journal
    importances: Mapping[str, float]  # by choice, adding up to 1; empty after too few trials
    # Out of fold on all training rows. The model's is flattered, as the search saw most of them.
    default_loss: float
    model_loss: float
    is_default: bool  # nothing that was found made the default better
    winner: Recipe

    @property
    def trials(self) -> tuple[Entry, ...]:
        """The designs that the search drew."""
        return tuple(entry for entry in self.entries if not entry.is_start)

    def to_dict(self) -> dict[str, Any]:
        """Return the leaderboard as `--json` prints it."""
        return asdict(replace(self, entries=())) | {
            "trials": len(self.trials),
            "winner": self.winner.model_dump(mode="json"),
            "entries": [
                vars(entry) | {"recipe": entry.recipe.model_dump(mode="json")}
                for entry in self.entries
            ],
        }
