import json
from pathlib import Path

import polars as pl
import pytest
from sklearn.metrics import log_loss

import neurotab
from tests.helpers.deploying import churn_model, customers

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")

LATER = customers(800, seed=5)
OLD_FILES = Path(__file__).parents[1] / "model" / "format-1"


@pytest.fixture(scope="module")
def blind_file(shared):
    """A model that was not shown the age, which is most of what matters."""
    neurotab.train(customers(seed=1), target="Exited", ignore="Age", effort="fast").save(
        shared / "blind.ntab"
    )
    return shared / "blind.ntab"


def test_the_command_and_python_give_the_same_verdict(cli, write, blind_file, churn_file):
    table = write(pl.concat([customers(), LATER]))

    ran = cli("compare", blind_file, churn_file, table, "--by", "Age:40,60", "--json")

    facts = json.loads(ran.out)
    assert (ran.status, facts["verdict"], facts["winner"]) == (0, "better", "churn.ntab")
    assert (facts["rows"], facts["fair_rows"]) == (1200, 800)
    losses = [
        log_loss(LATER["Exited"], neurotab.load(path).predict(LATER)["probability_yes"])
        for path in (churn_file, blind_file)
    ]
    assert facts["pairs"][0]["difference"]["value"] == pytest.approx(losses[0] - losses[1])
    labels = [segment["label"] for segment in facts["by"][0]["segments"]]
    assert labels == ["under 40", "40 to 59", "60 and over"]
    named = neurotab.compare({"blind.ntab": blind_file, "churn.ntab": churn_model()}, table)
    assert named.to_dict()["pairs"] == facts["pairs"]
    assert neurotab.compare([churn_model(), blind_file], LATER).verdict == "worse"


def test_the_views_lead_with_the_verdict_and_keep_names_as_text(
    cli, write, tmp_path, blind_file, churn_file
):
    table = write(LATER.with_columns(Team=pl.lit("<b>x</b>")))
    report = tmp_path / "which.html"

    ran = cli("compare", churn_file, blind_file, table, "--by", "Team", "--report", report)

    assert ran.out.startswith("blind.ntab is worse than churn.ntab\n")
    assert max(map(len, ran.out.splitlines())) <= 80
    page = report.read_text()
    assert "blind.ntab is worse than churn.ntab" in page
    assert "&lt;b&gt;x" in page
    assert "<b>x" not in page
    assert str(tmp_path) not in page


def test_on_a_models_own_rows_it_cannot_tell(cli, write, tmp_path, blind_file, churn_file):
    report = tmp_path / "which.html"

    ran = cli("compare", blind_file, churn_file, write(customers()), "--report", report)

    assert (ran.status, ran.out.splitlines()[0]) == (0, "Cannot tell which model is better")
    assert "Left out 400 rows that churn.ntab trained on." in report.read_text()


def test_mistakes_are_refused_in_words(cli, write, churn_file):
    table = write(LATER)

    for arguments, words in (
        ([churn_file, table], "two models or more"),
        ([table, churn_file, churn_file], "and then the table"),
        ([churn_file, OLD_FILES / "regression.ntab", table], "cannot be compared"),
        ([churn_file, churn_file, write(LATER.drop("Exited"), "x.csv")], "no column 'Exited'"),
        ([churn_file, churn_file, write(LATER[:0], "empty.csv")], "no row"),
        ([churn_file, churn_file, table, "--group", "Countri"], "Did you mean 'Country'"),
        ([churn_file, churn_file, table, "--report", table], "table.csv"),
    ):
        ran = cli("compare", *arguments)
        assert (ran.status, ran.out) == (2, "")
        assert words in ran.err
    with pytest.raises(neurotab.OptionError, match="The table comes last"):
        neurotab.compare(LATER, churn_file, table)
