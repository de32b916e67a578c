"""A few columns whose sum or product gives a numeric target away."""

import numpy as np

from neurotab.analysis.checks.findings import Finding
from neurotab.base.arrays import Floats
from neurotab.base.sampling import random_rows
from neurotab.base.words import as_options, listed
from neurotab.table import Schema, Target

_ROWS, _ROWS_PER_TERM, _MOST_TERMS = 600, 8, 12
_UNEXPLAINED = 0.002  # of the target's variance, on rows that did not choose the columns


def find_sums(schema: Schema, values: Floats, truth: Floats, target: Target) -> tuple[Finding, ...]:
    """Look for a weighted sum, and then for a product, which is a sum of logarithms."""
    places = [place for place, variable in enumerate(schema.variables) if not variable.is_code]
    if target.task != "regression" or len(places) < 2:
        return ()
    rows = random_rows(len(truth), _ROWS)
    cells, truth = values[rows][:, places], truth[rows]
    gaps = np.isnan(cells)
    # A blank in a mostly filled column is unknown. In the others it is likely to mean none.
    whole = ~gaps[:, gaps.mean(axis=0) < 0.2].any(axis=1)
    if whole.mean() >= 0.3:
        cells, truth = cells[whole], truth[whole]
    cells = np.nan_to_num(cells)
    terms, how = _terms(cells, truth), "weighted sum"
    if not terms:
        cells, truth = cells[truth > 0], truth[truth > 0]
        terms, how = _terms(np.log(np.where(cells > 0, cells, 1.0)), np.log(truth)), "product"
    owners = sorted({schema.owners[places[term]] for term in terms})
    if len(names := tuple(schema.names[owner] for owner in owners)) < 2:
        return ()
    message = (
        f"{listed(names)} together give {target.name!r} away: it is almost exactly their {how}. "
        "They were kept. If they are not known when you predict, the scores are too good: "
        f"train again with {as_options('ignore', names)}."
    )
    return (Finding(kind="leak", columns=names, message=message),)


def _terms(cells: Floats, truth: Floats) -> list[int]:
    """The fewest columns that reproduce `truth`, by forward selection on half of the rows."""
    half = len(truth) // 2
    if half < _ROWS_PER_TERM or not np.ptp(truth[half:]):
        return []
    both = np.column_stack([cells, truth])
    both /= np.maximum(np.abs(both).max(axis=0), 1e-300)
    both -= both[:half].mean(axis=0)

    def reproduces(terms: list[int]) -> bool:
        factors = np.linalg.lstsq(both[:half, terms], both[:half, -1])[0]
        errors = both[half:, terms] @ factors - both[half:, -1]
        return bool(np.mean(errors**2) <= _UNEXPLAINED * both[half:, -1].var())

    # What is left of every column, and of the target, once the chosen ones are accounted for.
    left = both[:half].copy()
    terms: list[int] = []
    for _ in range(min(_MOST_TERMS, cells.shape[1], max(2, half // _ROWS_PER_TERM))):
        squares = np.einsum("rc,rc->c", left, left)[:-1] + 1e-18
        terms.append(int(((left[:, -1] @ left)[:-1] ** 2 / squares).argmax()))
        chosen = left[:, terms[-1]].copy()
        left -= np.outer(chosen, chosen @ left / squares[terms[-1]])
        if reproduces(terms):
            break
    else:
        return []
    for term in list(terms):
        if len(terms) > 1 and reproduces(fewer := [other for other in terms if other != term]):
            terms = fewer
    return terms
