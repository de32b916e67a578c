"""Single columns that give the target away, by their values or by their gaps.

Rows are sorted by the column, and each is compared with its neighbour (after Chatterjee, 2021).
If neighbours nearly always share their target, the column restates it. That one measure covers
numbers, relabelled classes and curved relations, and no row ever vouches for itself.

A fare follows from its distance just as closely, so closeness alone only gets a column named. It is
set aside if it is the target in disguise.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from neurotab.analysis.checks.evidence import CLEAR, correlation, ranks
from neurotab.analysis.checks.findings import Finding
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.sampling import balanced_rows, random_rows
from neurotab.base.words import as_options, listed
from neurotab.table import Column, Schema, Target, Variable

_SCREEN_ROWS, _SCREEN_LIMIT, _MOST_SUSPECTS = 400, 0.7, 30
_FEWEST_ROWS, _MOST_ROWS, _RARE_CLASS_ROWS = 5000, 200_000, 300
_GAP_CELLS = 2_000_000
_MANY_VALUES, _MOST_OTHERS = 50, 100
# The shares of the target's variation left unexplained, under which a column is reported. A second
# label, with a value per class, is suspect sooner, and under the first of its limits is set aside.
_LABEL_LIMITS, _CLASS_LIMIT, _NUMBER_LIMIT = (0.15, 0.3), 0.08, 0.03
_LINE_LIMIT = 0.05  # the same for a straight line, which has no freedom to fit by luck
_EXACT = 1e-5  # what rounding leaves unexplained of a target in another unit
# Wrong labels leave more unexplained where classes are uneven. So a second label is also reported
# if it explains half of the variation, and agrees with this share of every class.
_FLIPPED_LIMIT, _LEAST_AGREEMENT = 0.5, 0.9
_LEAST_EVIDENCE = 10.0  # minus the log of the chance of a coincidence


@dataclass(frozen=True)
class _Suspect:
    column: Column
    how: str
    restates: bool


def find_leaks(
    schema: Schema,
    values: Floats,
    truth: Floats,
    groups: Ints,
    target: Target,
    keep: Collection[str] = (),
) -> tuple[dict[str, str], tuple[Finding, ...]]:
    """Return the columns to set aside, with a reason each, and the findings.

    Those named in `keep` are reported, and never set aside.
    """
    columns, variables = schema.used, schema.variables
    by_values = _by_values(variables, values, truth, groups, target)
    by_gaps = _by_gaps(variables, values, truth, groups, target) if target.classes else []
    # Where both tell, the graver speaks, and of equals the gaps, which are plainer to see.
    graded = sorted([*by_values, *by_gaps], key=lambda suspect: suspect.restates)
    suspects = {suspect.column.name: suspect for suspect in graded}
    restating = [name for name, suspect in suspects.items() if suspect.restates]
    # If that is most of the table, the task is simply easy, and they are what there is to learn.
    if len(restating) == len(columns) or len(restating) > max(3, min(len(columns) // 2, 20)):
        message = (
            f"Each of {listed(restating)} gives {target.name!r} away on its own. They were kept, "
            "as little else would be left. If any is not known when you predict, use --ignore."
        )
        return {}, (Finding(kind="leak", columns=tuple(restating), message=message),)
    reasons = {name: f"it {suspects[name].how}" for name in restating if name not in keep}
    findings = (_finding(suspect, name in reasons) for name, suspect in suspects.items())
    return reasons, tuple(findings)


def _finding(suspect: _Suspect, is_set_aside: bool) -> Finding:
    name, undo = suspect.column.name, ""
    if is_set_aside:
        undo = as_options("kind", [f"{name}={suspect.column.kind}"])
        fix = (
            f"It was set aside. If it really is known when you predict, bring it back with {undo}."
        )
    else:
        fix = (
            "It was kept, as it may be an honest cause. If it is not known when you predict, "
            "the scores are too good: "
            f"train again with {as_options('ignore', [name])}."
        )
    return Finding(
        kind="leak", columns=(name,), message=f"{name!r} {suspect.how}. {fix}", undo=undo
    )


def _by_values(
    variables: Sequence[Variable], values: Floats, truth: Floats, groups: Ints, target: Target
) -> list[_Suspect]:
    classes = len(target.classes)
    count = _FEWEST_ROWS
    if classes:
        others = len(truth) - np.bincount(truth.astype(np.intp)).max()
        count = min(_MOST_ROWS, max(count, _RARE_CLASS_ROWS * len(truth) // max(others, 1)))
    if not (places := _screen(values, truth, by_class=bool(classes))):
        return []
    rows = random_rows(len(truth), count)
    truth, groups = truth[rows], groups[rows]
    if _information(truth, groups) < _LEAST_EVIDENCE + math.log(len(variables)):
        return []
    outcome = truth if classes else ranks(truth)
    suspects = []
    for place in places:
        cells = values[rows, place]
        unexplained, distinct = _unexplained(cells, outcome, groups, classes)
        if not classes:
            limit, is_number = _NUMBER_LIMIT, not variables[place].is_code
            others = (own[rows] for at, own in enumerate(values.T[:_MOST_OTHERS]) if at != place)
            is_target = is_number and _is_same_number(cells, truth, others)
            if is_number and unexplained > limit:
                unexplained, limit = _off_the_line(cells, truth), _LINE_LIMIT
        elif distinct <= classes + 1:
            is_target = unexplained <= _LABEL_LIMITS[0]
            limit = (
                _FLIPPED_LIMIT if _agreement(cells, truth) >= _LEAST_AGREEMENT else _LABEL_LIMITS[1]
            )
        else:
            limit = _CLASS_LIMIT
            is_target = (
                unexplained <= limit
                and not variables[place].is_code
                and _are_clusters(cells, truth)
            )
        if is_target or unexplained <= limit:
            how = (
                f"restates {target.name!r}"
                if is_target
                else f"nearly decides {target.name!r} on its own"
            )
            suspects.append(_Suspect(variables[place].column, how, is_target))
    return suspects


def _is_same_number(cells: Floats, truth: Floats, others: Iterable[Floats]) -> bool:
    """Say whether a column has the target's values: rounded, or exactly on another scale."""
    if (known := ~np.isnan(cells)).mean() < 0.5:
        return False
    cells, truth = cells[known], truth[known]
    if not np.ptp(truth):
        return False
    spread = float(np.subtract(*np.quantile(truth, [0.75, 0.25]))) or float(truth.std())
    rounding = min(0.5 * (not (cells % 1).any()), 0.05 * spread)
    differs = np.abs(cells - truth) > max(rounding, 0.002 * spread) * 1.0001
    # Where most of both are 0, that much agreement says nothing.
    if differs[truth != np.median(truth)].mean() <= 0.05:
        return True
    own = ranks(truth)
    if 1 - correlation(ranks(cells), own) ** 2 > _EXACT:
        return False
    # A formula of one honest input is exact too, but then no other column tells anything.
    strengths = (abs(correlation(ranks(other[known]), own)) for other in others)
    return any(strength * math.sqrt(len(own)) > CLEAR + 0.5 for strength in strengths)


def _are_clusters(cells: Floats, truth: Floats) -> bool:
    """Say whether each class has one value, or a tight cluster that lies far from the others."""
    known = ~np.isnan(cells)
    labels, sizes = np.unique(truth[known], return_counts=True)
    ends = [
        np.quantile(cells[known & (truth == label)], [0.04, 0.96]) for label in labels[sizes > 2]
    ]
    if len(ends) < 2:
        return False
    low, high = np.array(sorted(ends, key=tuple)).T
    widths, gaps = high - low, low[1:] - high[:-1]
    # Such as a refund, which is 0 for one class and anything else for the other.
    is_none_or_some = len(ends) == 2 and widths.min() == 0
    return bool((gaps > np.maximum(widths[1:], widths[:-1]) * (not is_none_or_some)).all())


def _screen(values: Floats, truth: Floats, *, by_class: bool) -> list[int]:
    """The few columns that are worth a closer look, judged all at once on a few rows."""
    count = max(_SCREEN_ROWS, 8 * int(truth.max())) if by_class else _SCREEN_ROWS
    rows = balanced_rows(truth, count, by_class=by_class)[0]
    outcome = truth[rows] if by_class else ranks(truth[rows])
    if not (usual := _usual_difference(outcome, by_class)):
        return []
    steps = np.diff(outcome[np.argsort(values[rows].T.copy(), axis=1, kind="stable")], axis=1)
    left = (steps != 0 if by_class else steps**2).mean(axis=1) / usual
    return sorted(p for p in np.argsort(left)[:_MOST_SUSPECTS].tolist() if left[p] < _SCREEN_LIMIT)


def _unexplained(cells: Floats, outcome: Floats, groups: Ints, classes: int) -> tuple[float, int]:
    """How much neighbours' targets differ, from 0 to about 1, and the column's distinct values."""
    _, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
    order = np.argsort(codes, kind="stable")
    codes = codes[order]
    is_pair = np.diff(groups[order]) != 0
    if len(counts) > max(_MANY_VALUES, 2 * classes):
        # A few rows with the same salary may be one person, whose target says nothing new.
        is_pair &= (np.diff(codes) != 0) | (counts[codes[1:]] > len(cells) / _MANY_VALUES)

    def difference(steps: Floats) -> float:
        return float(np.sum(steps != 0 if classes else steps**2))

    paired = outcome[order][1:][is_pair]
    if len(paired) < 10 or not (usual := _usual_difference(paired, bool(classes))):
        return 1.0, len(counts)
    found = difference(np.diff(outcome[order])[is_pair])
    # Even an exact copy must step from each of the target's values to the next.
    unavoidable = difference(np.diff(np.sort(outcome)))
    return (found - unavoidable) / len(paired) / usual, len(counts)


def _agreement(cells: Floats, truth: Floats) -> float:
    """Read each value as its commonest class, and return the recall of the worst class."""
    codes, labels = (np.unique(each, return_inverse=True)[1] for each in (cells, truth))
    counts = np.zeros((codes.max() + 1, labels.max() + 1))  # (value, class)
    np.add.at(counts, (codes, labels), 1)
    found = np.bincount(counts.argmax(axis=1), counts.max(axis=1), counts.shape[1])
    return float((found / counts.sum(axis=0)).min())


def _usual_difference(outcome: Floats, by_class: bool) -> float:
    """That between two rows drawn at random."""
    if by_class:
        return float(1 - np.square(np.bincount(outcome.astype(np.intp)) / len(outcome)).sum())
    return float(2 * outcome.var())


def _off_the_line(cells: Floats, truth: Floats) -> float:
    """1 - r², for noise that blurs the ranks of a skewed target. No outlier may carry it."""
    low, high = np.quantile(truth, [0.02, 0.98])
    usual = (truth >= low) & (truth <= high)
    if np.isnan(cells).mean() > 0.02:
        return 1.0
    usual &= ~np.isnan(cells)
    with np.errstate(all="ignore"):
        r = np.corrcoef(cells[usual], truth[usual])[0, 1]
    return float(np.nan_to_num(1 - r**2, nan=1.0))


def _information(truth: Floats, groups: Ints) -> float:
    """Minus the log of the chance that a column sorts the target by luck."""
    one_each = truth[np.unique(groups, return_index=True)[1]]
    counts = np.unique(one_each, return_counts=True)[1]
    if len(one_each) < _MANY_VALUES and len(truth) > 10 * len(one_each):
        # A few large groups, such as sites, whose rows have targets of their own.
        counts = np.unique(truth, return_counts=True)[1]
    return float(counts @ np.log(counts.sum() / counts))


def _by_gaps(
    variables: Sequence[Variable], values: Floats, truth: Floats, groups: Ints, target: Target
) -> list[_Suspect]:
    if not (places := [place for place, v in enumerate(variables) if v.column.has_gaps]):
        return []
    rows = balanced_rows(truth, max(2000, _GAP_CELLS // len(places)), by_class=True)[0]
    labels, groups = truth[rows].astype(np.intp), groups[rows]
    sizes = np.bincount(labels)
    needed = _LEAST_EVIDENCE + 5 + math.log(len(variables))

    def judge(column: Column, state: str, marked: Bools) -> _Suspect | None:
        counts = np.bincount(labels[marked], minlength=len(sizes))
        label, total = int(counts.argmax()), int(counts.sum())
        share = sizes[label] / len(rows)
        if not total or total - counts[label] > 0.02 * total * (1 - share):
            return None
        if -math.log(share) * len(np.unique(groups[marked])) < needed:
            return None
        how = f"is {state} only where {target.name!r} is {target.classes[label]!r}"
        # Of many classes, a gap may tell one apart and leave the column useful for the rest.
        covers = counts[label] >= (0.5 if state == "filled" else 0.9) * sizes[label]
        return _Suspect(column, how, bool(covers) and (state == "filled" or len(sizes) == 2))

    suspects = []
    for place in places:
        gaps = np.isnan(values[rows, place])
        column = variables[place].column
        found = judge(column, "blank", gaps), judge(column, "filled", ~gaps)
        suspects += [suspect for suspect in found if suspect]
    return suspects
