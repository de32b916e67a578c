import sys

import pytest

from neurotab.base.errors import MissingExtraError, require_extra, suggest


def test_the_nearest_choice_is_offered_whatever_its_case():
    assert suggest("EXITD", ["Age", "Exited"]) == "Did you mean 'Exited'?"


def test_choices_are_listed_when_none_is_near():
    assert suggest("zzz", ["Age", "Exited"]) == "The choices are 'Age', 'Exited'."


def test_a_long_list_of_choices_is_cut_short():
    assert suggest("zzz", map(str, range(2012))).endswith("'11' and 2,000 more.")


def test_control_characters_in_a_choice_never_reach_the_terminal():
    assert "\x1b" not in suggest("red", ["\x1b[red"]) + suggest("zzz", ["\x1b[red"])


def test_a_missing_extra_is_named_with_the_command_that_installs_it(monkeypatch):
    require_extra("sklearn", "The estimator")
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(MissingExtraError, match=r'The estimator needs .*install "\.\[sklearn\]"'):
        require_extra("sklearn", "The estimator")
