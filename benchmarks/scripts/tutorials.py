"""The five tutorials' networks, written out apart from neurotab's own recipe files."""

import argparse
import json
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Tutorial:
    file: str
    target: str
    widths: tuple[int, ...]
    batch: int
    epochs: int
    ignore: tuple[str, ...] = ()
    optimiser: str = "adam"
    initialiser: str = "glorot_uniform"
    validation_share: float = 0.0
    one_hot_pairs: bool = False  # whether a two-valued category gets two inputs
    is_regression: bool = False

    @property
    def metric(self) -> str:
        return "rmsle" if self.is_regression else "accuracy"


_CHURN = Tutorial(
    "Churn_Modelling.csv",
    "Exited",
    (6, 6),
    batch=32,
    epochs=100,
    ignore=("RowNumber", "CustomerId", "Surname"),
)

TUTORIALS = {
    "churn-adam": _CHURN,
    "churn-adamax": replace(
        _CHURN,
        batch=10,
        optimiser="adamax",
        initialiser="he_uniform",
        validation_share=0.33,
        one_hot_pairs=True,
    ),
    "churn-small": replace(_CHURN, widths=(5, 5), batch=10, epochs=50),
    "diabetes": Tutorial("diabetes.csv", "Outcome", (4, 4), batch=50, epochs=100),
    "deep-regression": Tutorial(
        "house_prices.csv",
        "SalePrice",
        (128, 256, 256, 256, 384, 384),
        batch=32,
        epochs=100,
        ignore=("Id",),
        is_regression=True,
    ),
}


def script_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("recipe", choices=TUTORIALS)
    parser.add_argument("data", help="the folder of tables")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="one fit for each")
    parser.add_argument("--epochs", type=int, help="fewer than the recipe's, for a quick check")
    return parser


def report_fit(seed: int, seconds: float, score: float) -> None:
    """Print one line of JSON, after whatever progress the tool has printed."""
    print("\n" + json.dumps({"seed": seed, "fit_s": seconds, "score": float(score)}))
