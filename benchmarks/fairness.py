"""How often the intervals of `evaluate --by` hold, and how often it raises a false alarm.

    python -m benchmarks.fairness

The tables are synthetic, and their groups are alike in every way, so each true ratio is 1, each
true calibration gap is 0, and no input stands in for the group.
"""

import argparse
from dataclasses import dataclass

import numpy as np
import polars as pl

from neurotab.analysis.fairness import measure_fairness
from neurotab.analysis.proxies import find_proxies
from neurotab.analysis.segmentation import segment
from neurotab.table import Target, infer_columns, read_table

TWO_CLASSES = Target(name="y", task="binary", classes=("0", "1"), positive="1")
NUMBER = Target(name="y", task="regression")
SHARES = (0.6, 0.3, 0.1)  # of the groups


@dataclass(frozen=True, kw_only=True)
class Design:
    """How a table's rows come about."""

    subjects: int = 1500
    rows_each: int = 1
    changes_group: bool = False  # from one of a subject's rows to the next
    is_weighted: bool = False
    offset: float = -1.0  # of the log-odds
    is_number: bool = False


DESIGNS = {
    "Independent rows": Design(),
    "A rare class": Design(offset=-4.0),
    "Uneven weights": Design(is_weighted=True),
    "Five rows a subject": Design(subjects=600, rows_each=5),
    "Subjects who change group": Design(subjects=600, rows_each=5, changes_group=True),
    "A skewed number": Design(is_number=True),
}


def trial(design: Design, rng: np.random.Generator) -> dict[str, list[bool]]:
    """Whether each interval held on one table, and whether each kind of claim was made."""
    owners = np.repeat(np.arange(design.subjects), design.rows_each)
    rows, drawn = len(owners), np.arange(len(owners)) if design.changes_group else owners
    group = rng.choice(len(SHARES), rows, p=SHARES)[drawn]
    score = design.offset + 1.5 * rng.normal(size=design.subjects)[owners]
    if design.is_number:
        predicted = np.exp(score / 3)[:, None]
        truth, target = predicted[:, 0] * rng.lognormal(-0.125, 0.5, rows), NUMBER
    else:
        chance = 1 / (1 + np.exp(-score))
        predicted, target = np.column_stack([1 - chance, chance]), TWO_CLASSES
        truth = (rng.random(design.subjects)[owners] < chance) * 1.0
    about = {
        "weights": rng.lognormal(size=rows) if design.is_weighted else None,
        "subjects": owners if design.rows_each > 1 else None,
    }
    (divided,) = segment(read_table(pl.DataFrame({"group": group})), "group", **about)
    measures = measure_fairness(target, divided, truth, predicted, cutoff=0.3, **about).measures
    gaps = measures["calibration"].groups
    figures = [figure for measure in measures.values() for figure in measure.groups]
    compared = [measure for measure in measures.values() if measure.lowest_to_highest]
    inputs = {f"x{at}": rng.normal(size=design.subjects)[owners] for at in range(8)}
    inputs["town"] = rng.integers(100, size=design.subjects)[owners]
    typed = infer_columns(read_table(pl.DataFrame(inputs)), kinds={"town": "category"})
    proxies = find_proxies(typed.schema, divided, np.arange(rows), typed.values, **about)
    return {
        "Ratio holds": [r.low <= 1 <= (r.high or np.inf) for f in figures if (r := f.ratio)],
        "Calibration holds": [gap.low <= 0 <= gap.high for gap in gaps if gap.is_judged],
        "A measure is said to differ": [measure.clearest is not None for measure in compared],
        "A stand-in is named": [bool(proxies.inputs or proxies.together)],
    }


def shares(design: Design, tables: int) -> dict[str, float]:
    """Each outcome's share over so many tables."""
    rng = np.random.default_rng(0)
    trials = [trial(design, rng) for _ in range(tables)]
    return {key: float(np.mean([x for each in trials for x in each[key]])) for key in trials[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=400)
    tables = parser.parse_args().tables
    for at, (name, design) in enumerate(DESIGNS.items()):
        found = shares(design, tables)
        if not at:
            print(f"| Table | {' | '.join(found)} |\n|---|{'---|' * len(found)}")
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in found.values())} |", flush=True)


if __name__ == "__main__":
    main()
