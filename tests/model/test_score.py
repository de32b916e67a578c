"""A row's scores depend on neither its company nor its form, and a saved model is the same."""

import re
from datetime import date

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neurotab
from tests.helpers.deploying import churn_model, mixed

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")

TYPES = {"Age": int, "Country": str, "Income": float, "Joined": str, "Spend": float}
RECORDS = st.lists(
    st.fixed_dictionaries(
        {
            "Age": st.integers(0, 120) | st.none(),
            "Country": st.sampled_from(["France", "Germany", " spain", "Peru", "", None]),
            "Income": st.floats(0, 1e6) | st.none(),
            "Joined": st.dates(date(2015, 1, 1), date(2030, 1, 1)).map(str) | st.none(),
            "Spend": st.floats(1, 1e4) | st.none(),  # no input of the model
        }
    ),
    min_size=1,
    max_size=6,
)


def frame(records):
    return pl.DataFrame(records, schema=TYPES)


def close(expected):
    """The network computes in float32, and the size of a batch changes the order of its sums."""
    if isinstance(expected, dict):
        return {name: close(cell) for name, cell in expected.items()}
    return pytest.approx(expected, rel=1e-4, abs=1e-6) if type(expected) is float else expected


def extras(model):
    return {} if model.trained.target.classes else {"interval": 0.8}


@settings(max_examples=25)
@given(RECORDS)
def test_a_row_scores_the_same_alone_as_a_record_and_in_a_batch(mixed_model, records):
    def predict(data):
        return mixed_model.predict(data, scores_only=True, **extras(mixed_model))

    expected = [close(row) for row in predict(frame(records)).to_dicts()]
    assert predict(records) == expected
    assert [predict(record) for record in records] == expected
    assert [predict(frame([record])).row(0, named=True) for record in records] == expected


@given(RECORDS, st.integers(1, 7), st.sampled_from([None, "Income", "Spend"]))
def test_top_and_value_only_choose_among_the_rows_as_they_score_alone(records, top, value):
    model = churn_model()
    records = [record | {"place": place} for place, record in enumerate(records)]
    alone = [model.predict(record, value=value) for record in records]
    for row in alone if value else []:
        # The model was told that an income of 0 is unknown.
        at_risk = row[value] * row["probability_yes"] if row[value] else None
        assert row["value_at_risk"] == close(at_risk)

    by = "value_at_risk" if value else "probability_yes"
    highest = pl.Series([row[by] for row in alone], dtype=float).sort(
        descending=True, nulls_last=True
    )
    for chosen in (
        model.predict(records, top=top, value=value),
        model.predict(
            pl.DataFrame(records, TYPES | {"place": int}), top=top, value=value
        ).to_dicts(),
    ):
        assert [row[by] for row in chosen] == list(map(close, highest[:top]))
        assert chosen == [close(alone[row["place"]]) for row in chosen]
        assert len({row["place"] for row in chosen}) == len(chosen)


@given(RECORDS, st.data())
def test_a_record_that_lacks_a_key_is_refused_with_or_without_top(records, data):
    place = data.draw(st.integers(0, len(records) - 1))
    name = data.draw(st.sampled_from(["Age", "Country", "Income", "Joined"]))
    del records[place][name]
    message = re.escape(f"data row {place + 1}, has no column {name!r}")
    for options in ({}, {"top": 1}, {"value": "Spend"}, {"top": 1, "value": "Spend"}):
        with pytest.raises(neurotab.TableError, match=message):
            churn_model().predict(records, **options)


@pytest.fixture(scope="module")
def reloaded(mixed_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("reloaded") / "m.ntab"
    mixed_model.save(path)
    return neurotab.load(path)


@settings(max_examples=10)
@given(RECORDS)
def test_saving_and_loading_change_no_score_and_no_reason(mixed_model, reloaded, records):
    options = {"explain": 2, **extras(mixed_model)}
    assert reloaded.predict(records, **options) == mixed_model.predict(records, **options)


def test_saving_and_loading_change_no_analysis_and_no_byte(mixed_model, reloaded, tmp_path):
    new = mixed(mixed_model.trained.target.task, rows=100, seed=1)

    def answers(model):
        model.save(tmp_path / "m.ntab")
        found = [model, model.evaluate(new), model.explain(), model.drift(new)]
        return [each.to_dict() for each in found], model.describe(), model._repr_html_()

    before, first = answers(mixed_model), (tmp_path / "m.ntab").read_bytes()
    assert answers(reloaded) == before
    assert (tmp_path / "m.ntab").read_bytes() == first
