"""Targets, weights, times and groups."""

import numpy as np
import pytest

from neurotab.base.errors import OptionError, TableError
from neurotab.table import infer_target, parse_groups, parse_target, parse_times, parse_weights
from tests.helpers.tables import NAN, assert_same, days, one_column


def target_of(cells, name="x", **options):
    return infer_target(one_column(cells, name), name, **options)


def test_the_target_is_found_in_any_case_or_suggested():
    table = one_column([0, 1], "Exited")
    assert infer_target(table, "exited")[0].name == "Exited"
    with pytest.raises(TableError, match="Did you mean 'Exited'"):
        infer_target(table, "Exitted")


@pytest.mark.parametrize(
    ("cells", "labels", "positive"),
    [
        (["bot", "human", "human"], ("bot", "human"), "bot"),
        (["no", "Yes", "Yes"], ("no", "Yes"), "Yes"),
        (["0.0", "1.0", "1.0"], ("0.0", "1.0"), "1.0"),
        (["1", "2", "2"], (1, 2), "1"),
        ([0.0, 1.0, 1.0], (0.0, 1.0), "1.0"),
        ([False, True, True], (False, True), "True"),
    ],
)
def test_two_classes_come_back_as_written(cells, labels, positive):
    target, codes = target_of(cells)
    assert (target.task, target.positive) == ("binary", positive)
    assert repr(target.labels) == repr(labels)
    assert_same(codes, [0, 1, 1])


def test_the_positive_class_can_be_chosen():
    assert target_of(["bot", "human"], positive="BOT")[0].positive_index == 0
    with pytest.raises(OptionError, match="no class 'cat'"):
        target_of(["bot", "human"], positive="cat")


def test_blank_targets_are_gaps():
    assert_same(target_of(["0", "1", "", None, "NA"])[1], [0, 1, NAN, NAN, NAN])
    assert_same(target_of(["1.5", "2", "3", "?"])[1], [1.5, 2, 3, NAN])
    assert_same(target_of(["None", "Mild", " "])[1], [1, 0, NAN])


def test_few_whole_numbers_are_classes_unless_overruled():
    cells = [10, 9, -1] * 10
    target, _ = target_of(cells)
    assert (target.task, target.labels) == ("multiclass", (-1, 9, 10))
    assert "--task regression" in target.reason
    assert_same(target_of(cells, task="regression")[1], cells)


def test_a_class_with_one_row_is_kept():
    assert target_of(["a"] * 50 + ["b"] * 50 + ["c"])[0].classes == ("a", "b", "c")


def test_amounts_stay_in_the_users_units():
    target, values = target_of(["$1,000,000", "(250.50)", "$3"])
    assert target.task == "regression"
    assert_same(values, [1e6, -250.5, 3])


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["yes", "Yes"], {}, "only one class"),
        ([3.5, 3.5], {}, "only one class"),
        (["", None], {}, "blank in every row"),
        ([f"K{n}" for n in range(50)], {}, "identifier"),
        (np.arange(1, 51), {}, "identifier"),
        ([f"K{n}" for n in range(1001)] * 2, {}, "limit is 1,000"),
        (["a", "b", "c"], {"task": "binary"}, "needs two"),
        (["a", "b", "c"], {"task": "regression"}, "not a number"),
    ],
)
def test_a_target_that_cannot_be_learnt_says_why(cells, options, message):
    with pytest.raises(TableError, match=message):
        target_of(cells, **options)


def test_new_rows_are_matched_to_the_trained_classes():
    target, _ = target_of(["0", "1"])
    assert_same(parse_target(one_column([1.0, 0.0, None]), target), [1, 0, NAN])
    assert_same(parse_target(one_column(["1", "N/A"]), target), [1, NAN])
    with pytest.raises(TableError, match="data row 2: '2' is a label that training never had"):
        parse_target(one_column([1, 2]), target)


def test_weights():
    assert_same(parse_weights(one_column(["0", "2,5"]), "x"), [0, 2.5])
    for cells in (["1", "-1"], ["1", None], ["1", "inf"], ["1", "heavy"], ["0", "0"]):
        with pytest.raises(TableError, match="column 'x'"):
            parse_weights(one_column(cells), "x")


def test_times():
    assert_same(parse_times(one_column(["01", "12"]), "x"), [1, 12])
    assert_same(parse_times(one_column(["2018-09-03"]), "x"), days("2018-09-03"))
    with pytest.raises(TableError, match="data row 2: a blank is not a time"):
        parse_times(one_column(["2018-09-03", None]), "x")


def test_each_blank_is_a_group_of_its_own():
    groups = parse_groups(one_column(["Anna", None, "Boris", "anna ", ""]), "x")
    assert groups.tolist() == [0, 2, 1, 0, 3]
