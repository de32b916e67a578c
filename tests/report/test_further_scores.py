"""A model that was tested in several ways says which question its headline answers."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import neurotab
from neurotab.base.errors import ModelFileError
from neurotab.metrics import Evaluation, evaluate
from neurotab.serve.description import describe

MODELS = Path(__file__).parents[1] / "model" / "format-1"
QUESTION = "These scores are for <b> shops that it has not seen."


def saved_with(name, other, path):
    trained = neurotab.load(MODELS / f"{name}.ntab").trained
    evaluation = replace(trained.evaluation, question=QUESTION, also=(other,))
    neurotab.Model(replace(trained, evaluation=evaluation)).save(path)
    return neurotab.load(path)


def test_every_view_gives_the_question_and_the_other_scores(tmp_path):
    target = neurotab.load(MODELS / "regression.ntab").trained.target
    other = evaluate(target, np.array([1.0, 9.0]), np.array([[2.0], [2.0]]), source="known shops")
    model = saved_with("regression", other, tmp_path / "m.ntab")
    line = "On known shops: 4.000 (MAE) and 5.000 (RMSE)."
    for text in (repr(model), model.describe()):
        assert QUESTION in text and line in text
    page = model._repr_html_()
    assert QUESTION.replace("<b>", "&lt;b&gt;") in page and line in page
    for facts in (model.to_dict(), describe(model.trained)):
        (also,) = facts["also"]
        assert facts["question"] == QUESTION and set(also) == {"source", "metrics", "rows"}
        assert (also["source"], also["rows"]) == ("known shops", 2)
        assert also["metrics"]["mae"]["value"] == 4


def test_another_test_is_quoted_only_by_scores_that_no_cut_off_moves_once_one_is_chosen(tmp_path):
    target = neurotab.load(MODELS / "binary.ntab").trained.target
    truth = np.array([0.0, 0.0, 1.0, 1.0])
    chances = np.array([[0.9, 0.1], [0.4, 0.6], [0.3, 0.7], [0.2, 0.8]])
    model = saved_with("binary", evaluate(target, truth, chances, source="x"), tmp_path / "m.ntab")
    assert "On x: 75.0% (Accuracy) and 100.0% (AUC)." in repr(model)
    moved = repr(model.with_cutoff(model.threshold(recall=0.9)))
    assert "On x: 100.0% (AUC) and" in moved and "75.0% (Accuracy)" not in moved


def test_a_model_that_was_tested_one_way_has_no_other_scores():
    facts = neurotab.load(MODELS / "binary.ntab").to_dict()
    assert (facts["question"], facts["also"]) == ("", [])


def test_other_scores_that_do_not_suit_the_task_are_damage(tmp_path):
    with pytest.raises(ModelFileError, match="is damaged"):
        saved_with("binary", Evaluation(10, {}), tmp_path / "m.ntab")
