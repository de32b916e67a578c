"""A type checker knows what `Model.predict` returns for each form of input."""

import subprocess
import sys

PROGRAM = """
from pathlib import Path
from typing import Any, assert_type
import polars as pl
import neurotab
m = neurotab.load("m.ntab")
assert_type(m.predict({"a": 1}), dict[str, Any])
assert_type(m.predict([{"a": 1}], top=1), list[dict[str, Any]])
rows = [{"a": 1}]
assert_type(m.predict(rows), list[dict[str, Any]])
assert_type(m.predict("a.csv"), pl.DataFrame)
assert_type(m.predict(Path("a.csv")), pl.DataFrame)
assert_type(m.predict(pl.DataFrame(), explain=2), pl.DataFrame)
assert_type(m.predict(pl.LazyFrame()), pl.DataFrame)
m.predict({}, tpo=1)  # type: ignore[call-overload]
"""


def test_predict_returns_the_form_that_it_was_given_and_refuses_a_misspelt_option(tmp_path):
    # Strict mode fails an `ignore` that has no error to ignore.
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "-c", PROGRAM],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert checked.returncode == 0, checked.stdout + checked.stderr
