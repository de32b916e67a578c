"""Each command's main job, and its refusals."""

import json
import re
import shlex
import tomllib

import numpy as np
import polars as pl
import pytest

import neurotab
from neurotab.cli.app import app
from tests.helpers.deploying import DOCS
from tests.helpers.users import CUSTOMERS, NEW, ONE, points, settings

COMMANDS = [command.callback.__name__ for command in app.registered_commands]


def test_train_prints_the_json_of_the_contract_and_saves_pythons_model(
    cli, customers_csv, bank, tmp_path
):
    saved = tmp_path / "m.ntab"
    ran = cli("train", customers_csv, "--target=exited", "--effort=fast", "-o", saved, "--json")
    facts = json.loads(ran.out)
    assert (facts["task"], facts["target"], facts["rows"]) == ("binary", "Exited", 1500)
    assert (facts["classes"], facts["positive"]) == (["0", "1"], "1")
    assert facts["columns"][0]["kind"] == "unused" and facts["columns"][0]["reason"]
    assert {"name": "Age", "kind": "number"} in facts["columns"]
    accuracy = facts["metrics"]["accuracy"]
    assert accuracy["low"] < accuracy["value"] < accuracy["high"]
    assert accuracy["baseline"] == pytest.approx(1 - CUSTOMERS["Exited"].mean())
    assert sum(facts["confusion"]["counts"][1]) == CUSTOMERS["Exited"].sum()
    assert facts["warnings"] == [] and {"fit", "total"} <= set(facts["seconds"])
    assert neurotab.load(saved).predict(NEW).equals(bank.predict(NEW))


def test_train_passes_on_its_column_options(cli, write, tiny, tmp_path):
    table = points(["a", "b"]).with_columns(**{"k=v": pl.int_range(120) % 3, "n": pl.col("z") + 1})
    options = ["--kind=k=v=category", "--missing=x=-1", "--missing=x=-2", "--ignore=n"]
    saved = tmp_path / "m.ntab"
    ran = cli(
        "train", write(table), "--target=y", "--positive=a", "--recipe", tiny, "-o", saved, *options
    )
    assert "looked for, is 'a'" in ran.words and "n: you asked to ignore it" in ran.words
    x, _, code = neurotab.load(saved).trained.schema.used
    assert (x.missing, code.name, code.kind) == (("-1", "-2"), "k=v", "category")


def test_evaluate_prints_pythons_scores(cli, bank, bank_file, new_csv):
    facts = json.loads(cli("evaluate", bank_file, new_csv, "--json").out)
    expected = bank.evaluate(NEW)
    assert facts["rows"] == len(NEW) and facts["metrics"] == expected.to_dict()["metrics"]
    assert {"task", "columns", "confusion", "warnings", "seconds"} <= set(facts)
    shown = f"(accuracy) {expected.metrics['accuracy'].value:.1%}"
    assert shown in cli("evaluate", bank_file, new_csv).words


def test_describe_counts_parameters_and_lists_each_epoch(cli, write, tiny, tmp_path):
    saved = tmp_path / "m.ntab"
    cli("train", write(points(["a", "b"])), "--target=y", "--recipe", tiny, "-o", saved)
    ran = cli("describe", saved)
    # (2 inputs + 1) x 4 units, and (4 + 1) x 1.
    assert "hidden 1 tanh 4 12 output sigmoid 1 5 total 17" in ran.words
    assert re.findall(r"^ +(\d+) +\d\.\d+ ", ran.out, re.MULTILINE) == list(map(str, range(1, 11)))
    (network,) = json.loads(cli("describe", saved, "--json").out)["networks"]
    assert network["parameters"] == 17 and len(network["history"]["training"]["loss"]) == 10


def test_set_scores_one_row_as_python_does(cli, bank, bank_file):
    ran = cli("predict", bank_file, *settings(ONE))
    assert ran.risks == pytest.approx([bank.predict(ONE)["probability_1"]]) and not ran.err


@pytest.mark.parametrize("name", ["s.csv", "s.csv.gz", "s.xlsx", "s.parquet", "s.json"])
def test_predict_writes_each_format(cli, bank, bank_file, new_csv, tmp_path, name):
    ran = cli("predict", bank_file, new_csv, "-o", tmp_path / name)
    assert (ran.status, ran.out) == (0, "") and "300 rows" in ran.err
    read = {"xlsx": pl.read_excel, "parquet": pl.read_parquet, "json": pl.read_json}
    written = read.get(name.rpartition(".")[2], pl.read_csv)(tmp_path / name)
    np.testing.assert_allclose(written["probability_1"], bank.predict(NEW)["probability_1"])


def test_batches_change_no_result(cli, bank_file, tmp_path, monkeypatch):
    path = tmp_path / "new.parquet"
    NEW.with_columns(Geography=pl.col("Geography").replace("Spain", "Peru")).write_parquet(path)
    whole = cli("predict", bank_file, path), cli("evaluate", bank_file, path)
    monkeypatch.setattr("neurotab.table.io.parquet.BATCH_CELLS", 500)
    parts = cli("predict", bank_file, path), cli("evaluate", bank_file, path)
    np.testing.assert_allclose(parts[0].risks, whole[0].risks, atol=2e-6)
    assert parts[0].err == whole[0].err != ""
    assert parts[1] == whole[1]


def test_a_printed_recipe_is_the_shipped_one(cli, write):
    assert "churn-adamax" in cli("recipe").out
    text = cli("recipe", "churn-adam").out
    assert [layer["units"] for layer in tomllib.loads(text)["layers"]] == [6, 6]
    copied = neurotab.load_recipe(write(text, "churn-adam.toml"))
    assert copied == neurotab.load_recipe("churn-adam")
    cli("recipe", "churn-adan").refused("Did you mean 'churn-adam'")


def test_the_demo_learns_and_the_manuals_examples_run_on_its_files(cli, tmp_path, monkeypatch):
    (tmp_path / "demo").mkdir()
    ran = cli("demo", "--keep", tmp_path / "demo")
    assert "synthetic" in ran.out.splitlines()[0] and "reason_1" in ran.out
    cli("demo", "--keep", tmp_path / "demo").refused("has files in it")
    monkeypatch.chdir(tmp_path / "demo")
    model = neurotab.load("synthetic.ntab")
    assert model.evaluate("synthetic_later.csv").metrics["auc"].value > 0.8

    calls = pl.read_excel("calls.xlsx")
    assert len(calls) == 50 and calls["Chance of no event in the next 90 days"].min() > 0.8
    assert neurotab.load("synthetic_orders.ntab").evaluation.metrics["auc"].value > 0.8

    # Reasons for hundreds of rows would take most of this test's time.
    pl.read_csv("synthetic_new.csv").head(25).write_csv("synthetic_new.csv")
    manual = (DOCS / "decisions.md").read_text(encoding="utf-8")
    commands = re.findall(r"^\$ neurotab (.+)", manual, re.MULTILINE)
    assert {cli(*shlex.split(command)).status for command in commands} == {0}
    exec(re.search(r"```python\n(.+?)```", manual, re.DOTALL)[1], {})
    assert neurotab.load("thrifty.ntab").trained.cutoff < 0.5


def test_version_and_help(cli):
    assert cli("--version").out == f"neurotab {neurotab.__version__}\n"
    assert all(name in cli().out for name in COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_and_the_manual_has_every_option(cli, command):
    text = cli(command, "--help").out
    options = set(re.findall(r"^  (?:-\w, )?(--[a-z-]+)", text, re.MULTILINE)) - {"--help"}
    examples = re.findall(rf"^ +neurotab {command}\b(.*)", text, re.MULTILINE)
    assert examples
    assert {w for line in examples for w in shlex.split(line) if w.startswith("--")} <= options
    manual = (DOCS / "usage.md").read_text(encoding="utf-8")
    assert [option for option in options if f"`{option}" not in manual] == []


def test_each_mistake_gets_one_message_and_leaves_files_whole(
    cli, write, bank_file, new_csv, tmp_path
):
    old, table = write("an earlier result", "old.csv"), write(NEW, "new.csv")
    model = tmp_path / "m.ntab"
    model.write_bytes(bank_file.read_bytes())
    link = tmp_path / "link.csv"
    link.symlink_to(table)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    train = ("train", table, "--target=Exited")
    for arguments, words in [
        (("train", "absent.csv", "--target=y", "-o", model), ["absent.csv"]),
        (("train", table, "--target=Exitd", "-o", model), ["Did you mean 'Exited'"]),
        ((*train, "-o", table), ["would overwrite"]),
        ((*train, "-o", link), ["would overwrite"]),
        ((*train, "--test", old, "-o", old), ["would overwrite"]),
        ((*train, "--recipe", old, "-o", old), ["would overwrite"]),
        ((*train, "-o", tmp_path), ["is a folder"]),
        ((*train, "-o", "-"), ["standard output"]),
        ((*train, "-o", model, "--kind", "Age"), ["--kind", "'Age'"]),
        ((*train, "-o", model, "--kind", "Age=numbr"), ["Did you mean 'number'"]),
        ((*train, "-o", model, "--test-size", "20"), ["--test-size"]),
        (("predict", model, table, "-o", table), ["would overwrite"]),
        (("predict", model, table, "-o", model), ["would overwrite"]),
        (("predict", model, tmp_path, "-o", tmp_path / "part.parquet"), ["part of the table"]),
        (("predict", model, table, "-o", tmp_path / "a.docx"), [".xlsx"]),
        (("predict", model, "absent.csv", "-o", old), ["absent.csv"]),
        (("predict", table, table, "-o", old), ["new.csv", "not a neurotab model"]),
        (("predict", model), ["--set"]),
        (("predict", model, table, "--set=Age=1"), ["not both"]),
        (("predict", model, "--set=Age=1", "--set=Age=2"), ["'Age' twice"]),
        (("predict", model, "--set=Age=1"), ["'Balance'"]),
        (("describe", "absent.ntab"), ["absent.ntab"]),
        (("export", model, "-o", model), ["would overwrite"]),
    ]:
        cli(*arguments).refused(*words)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_unexpected_failure_is_not_taken_for_drift(cli, bank_file, new_csv, monkeypatch):
    monkeypatch.setattr("neurotab.model.monitor.DriftCounter", lambda *_: 1 / 0)
    monkeypatch.delenv("NEUROTAB_TRACEBACK", raising=False)
    ran = cli("drift", bank_file, new_csv)
    assert ran.status == 70 and "ZeroDivisionError" in ran.err and "Traceback" not in ran.err
    monkeypatch.setenv("NEUROTAB_TRACEBACK", "1")
    with pytest.raises(ZeroDivisionError):
        cli("drift", bank_file, new_csv)


@pytest.mark.parametrize("command", [("serve",), ("export", "-o", "m.onnx")])
def test_an_absent_extra_is_named(cli, bank_file, monkeypatch, command):
    monkeypatch.setattr("neurotab.base.errors.find_spec", lambda module: None)
    cli(*command, bank_file).refused("extra", "pip install")


def test_the_tutorials_customer_stays(cli, real_tables, tmp_path):
    saved, table = tmp_path / "m.ntab", real_tables / "Churn_Modelling.csv"
    ran = cli("train", table, "--target=Exited", "--recipe=churn-adam", "-o", saved)
    assert all(f"{name}:" in ran.out for name in ("RowNumber", "CustomerId", "Surname"))
    customer = {
        **{"Geography": "France", "CreditScore": 600, "Gender": "Male", "Age": 40, "Tenure": 3},
        **{"Balance": 60000, "NumOfProducts": 2, "HasCrCard": "yes", "IsActiveMember": 1},
        "EstimatedSalary": 50000,
    }
    ran = cli("predict", saved, *settings(customer))
    assert ran.rows[0]["prediction"] == "0" and ran.risks[0] < 0.2
