"""How a comparison of two models is shown."""

import pytest

import neurotab
from neurotab.analysis.compare import Difference
from neurotab.report.comparison import difference_cells


@pytest.mark.parametrize(
    ("low", "high", "verdict", "shown"),
    [
        (-0.012, -0.0002, "better", "-0.012 to -0.0002"),
        (-0.012, 0.0002, "cannot tell", "-0.012 to +0.0002"),
        (0.3, 40.0, "worse", "+0.3 to +40"),
        (-0.012, 0.002, "cannot tell", "-0.012 to +0.002"),
    ],
)
def test_rounding_hides_no_ends_side_of_zero(low, high, verdict, shown):
    found = Difference(value=(low + high) / 2, low=low, high=high, verdict=verdict)
    assert difference_cells(found)[1] == shown


@pytest.mark.filterwarnings("ignore::neurotab.DataWarning")
def test_the_report_says_when_and_from_what_each_model_was_trained(bank, customers_csv, tmp_path):
    neurotab.compare(bank, bank.with_cutoff(0.2), customers_csv, report=tmp_path / "both.html")

    page = (tmp_path / "both.html").read_text()
    assert page.count(bank.fingerprint) == page.count(bank.date[:10]) == 2
