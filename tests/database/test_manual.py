"""The examples on the pages about databases and about monthly runs do what the pages say."""

import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig

import pytest

import neurotab
from tests.helpers.logs import ORDERS
from tests.helpers.users import CUSTOMERS, NEW
from tests.test_docs import blocks

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")
((_, SCRIPT),) = blocks("monthly.md", "sh")

# What MLflow then holds, by its own account.
READING_BACK = """
import json
found = mlflow.get_run(run.info.run_id).data
print(json.dumps([earlier.id, found.metrics["auc"], found.params["target"]]))
"""


@pytest.fixture
def follow(cli, tiny, tmp_path, monkeypatch):
    """Run an example's commands, but train only a tiny network."""
    monkeypatch.chdir(tmp_path)

    def run(text):
        for command in re.findall(r"^\$ neurotab (.*)", text.replace("\\\n", ""), re.M):
            words = shlex.split(command)
            ran = cli(*words, *["--recipe", tiny] * (words[0] == "train"))
            assert ran.status == 0, ran.err

    return run


def run_script(programs):
    path = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "SHOP": ""}
    return subprocess.run(["sh", "-c", SCRIPT], env=os.environ | path, capture_output=True)


def test_a_log_goes_from_postgresql_to_a_table_of_scores(postgres, follow):
    postgres.load("orders", ORDERS)
    examples = blocks("databases.md", "console", "python")[:2]
    console, python = (text.replace("postgresql://host/shop", postgres.url) for _, text in examples)
    follow(console)
    first, names = postgres.read("churn_scores"), {}
    exec(python, names)
    assert postgres.read("churn_scores") == first
    ((riskiest,),) = postgres.rows("select max(probability_inactive) from churn_scores")
    assert names["calls"]["probability_inactive"][0] == pytest.approx(float(riskiest))


def test_a_month_is_retrained_checked_scored_and_logged(follow, write, tmp_path):
    write(CUSTOMERS, "synthetic_customers.csv")
    write(NEW.drop("Exited"), "synthetic_new.csv")
    (_, loading), (_, console), (_, logging) = blocks("monthly.md", "console", "python")
    exec(loading, {})
    follow(console)
    old = neurotab.load("churn.ntab")

    ran = run_script(sysconfig.get_path("scripts"))
    assert ran.returncode == 0, ran.stderr
    model = neurotab.load("churn.ntab")
    assert model.to_dict()["replaces"] == old.id
    scores = model.predict("sqlite:///shop.db", table="churn_scores")
    assert scores["model_id"].to_list() == [model.id] * len(NEW)

    # A folder of files is ready seconds sooner than a database of MLflow's.
    store = {"MLFLOW_TRACKING_URI": (tmp_path / "runs").as_uri(), "MLFLOW_ALLOW_FILE_STORE": "true"}
    ran = subprocess.run(
        [sys.executable, "-c", logging + READING_BACK],
        env=os.environ | store | {"MLFLOW_DISABLE_TELEMETRY": "true"},
        capture_output=True,
    )
    assert ran.returncode == 0, ran.stderr
    expected = [model.id, model.evaluation.metrics["auc"].value, "Exited"]
    assert json.loads(ran.stdout.splitlines()[-1]) == expected


@pytest.mark.parametrize(
    ("failing", "status", "steps"),
    [("retrain", 1, 3), ("retrain", 2, 1), ("drift", 1, 2), ("drift", 2, 2), ("predict", 2, 3)],
)
def test_the_script_acts_on_each_status(tmp_path, failing, status, steps):
    (tmp_path / "neurotab").write_text(
        f"#!/bin/sh\necho $1\n[ $1 != {failing} ] || exit {status}\n"
    )
    (tmp_path / "neurotab").chmod(0o755)
    ran = run_script(tmp_path)
    assert (ran.returncode, ran.stdout.split()) == (
        status,
        [b"retrain", b"drift", b"predict"][:steps],
    )
