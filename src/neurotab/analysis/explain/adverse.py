"""What counts against a row, so that its reasons can be those of a letter of refusal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from neurotab.base.errors import OptionError, suggest
from neurotab.base.words import listed
from neurotab.table import Label, Target
from neurotab.table.infer import as_markers
from neurotab.table.kinds.category import Levels

Outcome = Label | Sequence[Label] | None

# As many as a letter usually gives.
USUAL_REASONS = 4


@dataclass(frozen=True)
class Adverse:
    """A contribution counts against a row if it has this `sign`.

    It is to the positive class's probability, to the number, or to the sum over `classes`.
    """

    sign: int
    classes: tuple[int, ...] = ()

    @classmethod
    def of(cls, target: Target, outcome: Outcome, option: str = "--adverse-outcome") -> Self:
        """Read an option that names an outcome. By default it is the positive class, or `high`."""
        names = () if outcome is None else as_markers(outcome)
        if target.task == "regression":
            if names not in ((), ("high",), ("low",)):
                raise OptionError(
                    f"{option} is 'high' or 'low' for a number, and not {listed(names)}."
                )
            return cls(-1 if names == ("low",) else 1)
        classes = sorted({_place(target, name, option) for name in names})
        if len(classes) == len(target.classes):
            raise OptionError(f"{option} names every class. Leave at least one out.")
        if target.positive is not None:
            return cls(1 if classes in ([], [target.positive_index]) else -1)
        if not classes:
            raise OptionError(
                "With many classes, only you can say which count against a row. Give "
                f"--adverse-outcome for each of those, among {listed(target.classes)}."
            )
        return cls(1, tuple(classes))

    def places(self, target: Target) -> list[int]:
        """The outputs whose sum is the outcome's probability, or the number."""
        if (positive := target.positive_index) is None:
            return list(self.classes) or [0]
        return [positive if self.sign > 0 else 1 - positive]


def _place(target: Target, name: str, option: str) -> int:
    code = Levels(target.classes).code(name)
    if not code >= 0:
        hint = suggest(name, target.classes)
        raise OptionError(f"{option}: {target.name!r} has no class {name!r}. {hint}")
    return int(code)
