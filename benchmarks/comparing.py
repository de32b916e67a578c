"""How often `compare` names a winner and `--hold` a fall, on synthetic predictions of known worth.

python -m benchmarks.comparing
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from neurotab.analysis.compare import paired_difference
from neurotab.analysis.holding import hold_to
from neurotab.metrics import evaluate
from neurotab.table import Target

CLASSES = Target(name="y", task="binary", classes=("0", "1"), positive="1")
NUMBER = Target(name="y", task="regression")


@dataclass(frozen=True)
class Drawn:
    """Outcomes, and each model's predictions of them."""

    target: Target
    truth: np.ndarray
    predicted: list[np.ndarray]
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None


def _chances(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.column_stack([logits, -logits])))


def equals(
    rng: np.random.Generator,
    *,
    rows: int = 2000,
    subjects: int | None = None,
    models: int = 2,
    level: float = -1.7,
    is_number: bool = False,
    is_weighted: bool = False,
    is_uneven: bool = False,
) -> Drawn:
    """Each model knows the same signal, through its own noise of the same size."""
    groups = None
    if subjects:
        sizes = rng.lognormal(0, 1, subjects)
        groups = np.arange(rows) % subjects
        groups = rng.choice(subjects, rows, p=sizes / sizes.sum()) if is_uneven else groups

    def normal() -> np.ndarray:
        """Four fifths of the variance is the subject's, where there is one."""
        if groups is None:
            return rng.normal(size=rows)
        return (2 * rng.normal(size=subjects)[groups] + rng.normal(size=rows)) / 5**0.5

    signal = level + 1.2 * normal()
    guesses = [signal + 0.5 * normal() for _ in range(models)]
    weights = rng.lognormal(0, 1, rows) if is_weighted else None
    if is_number:
        truth = np.exp(signal / 2) * np.exp(0.7 * normal())
        return Drawn(
            NUMBER, truth, [np.exp(each / 2)[:, None] for each in guesses], groups, weights
        )
    truth = (signal + 1.7 * normal() > 0).astype(float)
    return Drawn(CLASSES, truth, list(map(_chances, guesses)), groups, weights)


def noisier(rng: np.random.Generator, rows: int = 5000) -> Drawn:
    """A model with an AUC of 0.80 where a fifth are positive, and the same with noise: 0.78.

    Both are calibrated, so the second loses only what the noise hides.
    """
    truth = (rng.random(rows) < 0.2).astype(float)
    gap, blurred = 1.1902, 1.0920  # between the classes: the root of 2 times each AUC's z-score
    score = rng.normal(size=rows) + gap * (truth - 0.5)
    kept = blurred / gap
    noisy = kept * score + (1 - kept**2) ** 0.5 * rng.normal(size=rows)
    logits = (gap * score - np.log(4), blurred * noisy - np.log(4))
    return Drawn(CLASSES, truth, list(map(_chances, logits)))


Draw = Callable[[np.random.Generator], Drawn]
CASES: dict[str, Draw] = {
    "Two classes, 2,000 rows": equals,
    "Two classes, 100 rows": partial(equals, rows=100),
    "Two classes, 1% positive": partial(equals, level=-4.85),
    "Two classes, uneven weights": partial(equals, is_weighted=True),
    "Two classes, 10 rows for each subject": partial(equals, subjects=200),
    "Two classes, 30 subjects of uneven size": partial(equals, subjects=30, is_uneven=True),
    "A skewed number": partial(equals, is_number=True),
    "A skewed number, 10 rows for each subject": partial(equals, is_number=True, subjects=200),
    "Four models, any of the six pairs": partial(equals, models=4),
}


def calls(draw: Draw, times: int) -> Counter[str]:
    """Count the tables on which a winner is named, with the subjects known and without."""
    found = Counter[str]()
    for seed in range(times):
        drawn = draw(np.random.default_rng(seed))
        pairs = list(combinations(drawn.predicted, 2))
        judge = partial(
            paired_difference, drawn.target, drawn.truth, weights=drawn.weights, tests=len(pairs)
        )
        ways = {"paired": drawn.groups} | ({} if drawn.groups is None else {"ungrouped": None})
        for name, groups in ways.items():
            differences = (judge(*pair, groups=groups) for pair in pairs)
            found[name] += any(each and each.verdict != "cannot tell" for each in differences)
    return found


def falls(times: int, *, trained_rows: int, rows: int, is_worse: bool = False) -> int:
    """Count the falls called for a model whose AUC stays 0.80 or, if `is_worse`, is now 0.78."""
    found = 0
    for seed in range(times):
        rng = np.random.default_rng(seed)
        then, now = noisier(rng, trained_rows), noisier(rng, rows)
        found += hold_to(
            evaluate(CLASSES, then.truth, then.predicted[0]),
            evaluate(CLASSES, now.truth, now.predicted[is_worse]),
        ).has_fallen
    return found


def main(times: int = 2000) -> None:
    """Print the tables for the manual."""
    print("| Models and rows | A winner is named | If subjects were ignored |\n|---|--:|--:|")
    for name, draw in (CASES | {"AUC 0.80 against 0.78, 5,000 rows": noisier}).items():
        found = calls(draw, times)
        ignored = f"{found['ungrouped'] / times:.1%}" if "ungrouped" in found else ""
        print(f"| {name} | {found['paired'] / times:.1%} | {ignored} |")
    print("\n| Rows in training | New rows | AUC still 0.80 | AUC now 0.78 |\n|--:|--:|--:|--:|")
    for trained_rows, rows in ((200, 5000), (5000, 200), (5000, 5000), (20_000, 20_000)):
        count = partial(falls, times // 4, trained_rows=trained_rows, rows=rows)
        shares = " | ".join(f"{count(is_worse=each) / (times // 4):.1%}" for each in (False, True))
        print(f"| {trained_rows:,} | {rows:,} | {shares} |")


if __name__ == "__main__":
    main()
