"""What a recipe can ask to be done to the columns before they reach the network."""

from collections import Counter
from typing import Literal, Self

from pydantic import model_validator

from neurotab.base.spec import Spec

Scaling = Literal["z_score", "robust", "none"]
Transform = Literal["none", "log", "signed_log", "sqrt", "auto"]
Gaps = Literal["flag", "median", "mice"]
Encoding = Literal["one_hot", "label", "target", "auto"]


class ColumnSteps(Spec):
    """Steps for one column. What is left out follows the rest of the `Preparation`."""

    scaling: Scaling | None = None
    transform: Transform | None = None
    gaps: Gaps | None = None
    encoding: Encoding | Literal["ordinal"] | None = None
    order: tuple[str | bool | int | float, ...] = ()

    @model_validator(mode="after")
    def _order_goes_with_ordinal(self) -> Self:
        if self.encoding == "ordinal" and not self.order:
            raise ValueError('ordinal encoding needs an order, such as ["low", "mid", "high"].')
        if self.order and self.encoding not in (None, "ordinal"):
            raise ValueError(f"an order goes with ordinal encoding, not {self.encoding!r}.")
        if repeated := [level for level, times in Counter(self.order).items() if times > 1]:
            raise ValueError(f"the order lists {repeated[0]!r} twice. Give each category once.")
        return self


class Preparation(Spec):
    """Steps for every column, and exceptions by name. `docs/recipes.md` explains each."""

    scaling: Scaling = "z_score"
    transform: Transform = "none"
    gaps: Gaps = "flag"
    encoding: Encoding = "one_hot"
    two_valued: Literal["label", "one_hot"] = "label"
    spikes: bool = False
    combinations: bool = False
    ratios: bool = False
    columns: dict[str, ColumnSteps] = {}  # noqa: RUF012 (pydantic copies defaults)
