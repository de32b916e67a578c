"""Numbers that a model also reads as codes, such as a branch's, and whether it knows them."""

from dataclasses import dataclass

import numpy as np

from neurotab.base.arrays import Bools, Floats
from neurotab.features.combinations import Combinations
from neurotab.model.trained import TrainedModel

FEWEST_ROWS = 20  # that can show whether most codes are new
_ROWS_CHECKED = 1000  # of each batch


@dataclass(frozen=True)
class Code:
    """One such column."""

    name: str
    variable: int
    combinations: Combinations
    place: int  # among those combinations, of the one that has only this variable
    is_subject: bool  # new values are expected, and go to the predictor of strangers

    def are_known(self, cells: Floats) -> Bools:
        """Say which of these numbers training kept."""
        width = int(self.combinations.hasher.variables.max()) + 1
        levels = self.combinations.find(np, np.broadcast_to(cells[:, None], (len(cells), width)))
        are_known: Bools = levels.reshape(len(cells), -1)[:, self.place] > 0
        return are_known


def find_codes(trained: TrainedModel) -> dict[int, Code]:
    """The model's codes, by their variable's place."""
    variables, strangers = trained.schema.variables, trained.predictor.strangers
    return {
        variable: Code(
            variables[variable].column.name,
            variable,
            found,
            place,
            is_subject=strangers is not None and variable not in strangers.variables,
        )
        for encoder in trained.predictor.encoders
        if (found := encoder.combinations)
        for variable, place in found.hasher.alone.items()
        if not variables[variable].is_code  # A category reports its own new values.
    }


class CodeCounter:
    """Feed it new rows, in any number of batches. It finds the codes that were renumbered.

    Some new codes are ordinary, and a model does not record how many. So only a majority counts.
    """

    def __init__(self, codes: list[Code]) -> None:
        self._codes = codes
        self._counts = np.zeros((len(codes), 2))  # of the unknown cells, and of the filled ones

    def add(self, values: Floats) -> None:
        """Count one batch, from evenly spaced rows."""
        step = len(values) // _ROWS_CHECKED + 1
        sample, found = values[::step], dict[int, Bools]()
        for counts, code in zip(self._counts, self._codes, strict=True):
            if (key := id(code.combinations)) not in found:  # One search serves all its codes.
                found[key] = code.combinations.find(np, sample).reshape(len(sample), -1) > 0
            is_filled = ~np.isnan(sample[:, code.variable])
            is_unknown = is_filled & ~found[key][:, code.place]
            counts += step * np.count_nonzero(is_unknown), step * np.count_nonzero(is_filled)

    @property
    def shares(self) -> dict[str, float]:
        """The columns in which most codes are unknown, each with that share of its filled cells."""
        pairs = zip(self._codes, self._counts.tolist(), strict=True)
        return {
            code.name: unknown / filled
            for code, (unknown, filled) in pairs
            if filled >= FEWEST_ROWS and 2 * unknown > filled
        }

    @property
    def notes(self) -> list[str]:
        """A sentence for each of those."""
        return [f"Column {name!r}: {unknown_words(share)}" for name, share in self.shares.items()]


def unknown_words(share: float) -> str:
    """What is said of such a column."""
    return f"{share:.0%} of its codes are unknown to the model. Check whether they were renumbered."
