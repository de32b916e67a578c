"""Yes and no, in a spelling other than training's."""

import pytest

from neurotab.table import UNSEEN, infer_target, parse_target
from tests.helpers.tables import assert_same, learn, one_column, score_both_ways

PAIRS = [("Yes", "No"), ("y", "n"), ("T", "F"), (True, False), (1, 0), ("1", "0"), ("Oui", "Non")]


@pytest.mark.parametrize("trained", PAIRS, ids=str)
def test_every_spelling_of_a_flag_scores_as_trainings_does(trained):
    column, values = learn(list(trained) * 3)
    target, codes = infer_target(one_column(list(trained) * 3), "x")
    for pair in [*PAIRS, (1.0, 0.0)]:
        assert_same(score_both_ways(column, list(pair)), values[:2])
        assert_same(parse_target(one_column(list(pair)), target), codes[:2])


@pytest.mark.parametrize(
    "cells", [["Yes", "No", "Y", "N", "TRUE", "no"], ["1", "0"] * 2 + ["yes", "0"]]
)
def test_spellings_that_training_mixes_are_one_flag(cells):
    column, values = learn(cells * 20)
    assert_same(values, [1, 0] * 60)
    assert_same(score_both_ways(column, cells), values[:6])


@pytest.mark.parametrize(
    ("levels", "cell"),
    [("MF", "no"), ("NSEW", "false"), ("ACGT", "1"), (["Yes", "No", "Partly"], "1")],
)
def test_letters_and_codes_are_not_flags(levels, cell):
    assert_same(score_both_ways(learn(list(levels) * 3)[0], [cell]), [UNSEEN])
