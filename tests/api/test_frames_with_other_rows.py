"""A frame's totals and repeated headers: they come back from `predict`, and count nowhere else."""

import polars as pl
import pytest

import neurotab
from tests.helpers.members import MODEL, members

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")

ROWS = members(40).drop("número")
TEXT = ROWS.cast(pl.String)
JOINED = pl.concat([TEXT[:25], pl.DataFrame({name: [name] for name in TEXT.columns}), TEXT[25:]])
FORMS = [lambda frame: frame, pl.DataFrame.to_dicts, pl.DataFrame.to_pandas]


@pytest.mark.parametrize("form", FORMS)
def test_every_row_is_scored_beside_a_repeated_header(form):
    model = neurotab.load(MODEL)
    with pytest.warns(neurotab.DataWarning, match="1 cell that could not be read"):
        scores = pl.DataFrame(model.predict(form(JOINED)))["probability_left"].to_list()
    expected = model.predict(ROWS)["probability_left"].to_list()
    assert scores[:25] + scores[26:] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_a_bad_cell_in_a_data_row_still_stops(form):
    frame = JOINED.with_columns(JOINED["size"].clone().scatter(3, "ask us"))
    with pytest.raises(neurotab.TableError, match="data row 4: 'ask us'"):
        neurotab.load(MODEL).predict(form(frame))


def test_evaluate_and_drift_leave_out_a_frames_total():
    total = pl.DataFrame({"size": [ROWS["size"].sum()], "plan": ["All"], "y": ["left"]})
    model, frame = neurotab.load(MODEL), pl.concat([ROWS, total])
    assert model.evaluate(frame).to_dict()["rows"] == model.drift(frame).rows == 40
