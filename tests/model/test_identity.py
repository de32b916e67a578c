"""A model's id, date and fingerprint, the choices that it keeps, and where they appear."""

import json
import pickle
from dataclasses import fields, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import onnx
import polars as pl
import pytest
from starlette.testclient import TestClient

import neurotab
from neurotab.model.identity import networks_id
from neurotab.report.html import report_page
from neurotab.serve.routes import create_app
from neurotab.training import choices
from neurotab.training.assembly import open_dataset
from neurotab.training.options import Options
from tests.helpers.users import CUSTOMERS, ONE

OLD = Path(__file__).parent / "format-1"
pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")


def fingerprint(data, **options):
    with open_dataset(data, Options(target="Exited", **options), lambda *_: None) as dataset:
        return dataset.fingerprint


def test_the_same_rows_and_seed_give_the_same_id_from_any_files(bank, write, tmp_path):
    CUSTOMERS[700:].select(reversed(CUSTOMERS.columns)).write_parquet(tmp_path / "b.parquet")
    files = [write(CUSTOMERS[:700]), tmp_path / "b.parquet"]
    again = neurotab.train(files, target="Exited", effort="fast")
    assert (again.id, again.fingerprint) == (bank.id, bank.fingerprint)
    other = neurotab.train(files, target="Exited", effort="fast", seed=1)
    assert other.id != bank.id and other.fingerprint == bank.fingerprint
    assert timedelta(0) <= datetime.now(UTC) - datetime.fromisoformat(other.date) < timedelta(1)


def test_any_cell_that_is_learned_from_changes_the_fingerprint():
    table = CUSTOMERS[:200]
    found = {fingerprint(table), fingerprint(table[1:])}
    for name, cell in (("Age", 99), ("Exited", 1 - table[5, "Exited"]), ("Balance", None)):
        changed = table.clone()
        changed[5, name] = cell
        found.add(fingerprint(changed))
    found.add(fingerprint(table.with_columns(pl.col("Geography").replace("Spain", "Spaim"))))
    assert len(found) == 6
    assert fingerprint(table.select(reversed(table.columns)), test_size=0.2) == fingerprint(table)


def test_a_cutoff_extends_the_id(bank):
    low, high = bank.with_cutoff(0.2), bank.with_cutoff(0.3)
    assert low.id.startswith(f"{bank.id}-") and low.id != high.id == low.with_cutoff(0.3).id
    assert low.with_cutoff(0.5).id == bank.id == pickle.loads(pickle.dumps(bank)).id


def test_every_view_names_the_model(bank, bank_file, new_csv, cli, tmp_path):
    stamp = {"id": bank.id, "date": bank.date, "fingerprint": bank.fingerprint}
    columns = {f"model_{name}": text for name, text in stamp.items()}
    client = TestClient(create_app(bank.trained), base_url="http://127.0.0.1")
    bank.export(tmp_path / "m.onnx")
    for facts in (
        json.loads(cli("describe", bank_file, "--json").out),
        client.get("/model").json(),
        json.loads(onnx.load(tmp_path / "m.onnx").metadata_props[0].value),
    ):
        assert stamp.items() <= facts.items()
    for text in (cli("describe", bank_file).words, report_page(bank.trained, None, None, ())):
        assert bank.id in text and bank.fingerprint in text and bank.date[:10] in text
    for row in (
        cli("predict", bank_file, new_csv, "--stamp", "--top=3").rows[2],
        bank.predict(ONE, stamp=True),
        client.post("/predict?stamp=true", json=ONE).json(),
    ):
        assert columns.items() <= row.items()
    assert "model_id" not in bank.predict(ONE)


def test_an_old_file_has_an_id_that_never_changes(tmp_path):
    ids = {path.stem: neurotab.load(path).id for path in OLD.glob("*.ntab")}
    assert ids == {
        "binary": "d70423453710",
        "multiclass": "c9b6976eb1d1",
        "regression": "6f07bc204e17",
    }
    old = neurotab.load(OLD / "binary.ntab")
    old.save(tmp_path / "again.ntab")
    assert neurotab.load(tmp_path / "again.ntab").id == old.id
    assert (old.date, old.fingerprint) == (None, None) and "records no date" in old.describe()


def test_the_aim_is_saved_with_the_cutoff(bank, bank_file, cli, tmp_path):
    path, chosen = tmp_path / "m.ntab", bank.threshold(recall=0.8)
    cli("threshold", bank_file, "--miss-cost=500", "--action-cost=20", "-o", path)
    costs = {"miss_cost": 500, "action_cost": 20, "save_rate": 1}
    assert neurotab.load(path).to_dict()["aim"] == costs
    assert "chosen for --miss-cost 500 --action-cost 20" in cli("describe", path).words
    for given in (chosen, chosen.cutoff):
        bank.with_cutoff(given).save(path)
        assert neurotab.load(path).to_dict()["aim"] == {"recall": 0.8}
    assert bank.with_cutoff(chosen).with_cutoff(0.3).to_dict()["aim"] is None


def test_training_over_a_chosen_cutoff_says_so(bank, customers_csv, tiny, cli, tmp_path):
    bank.with_cutoff(bank.threshold(recall=0.8)).save(path := tmp_path / "m.ntab")
    command = ("train", customers_csv, "--target=Exited", "--recipe", tiny, "-o", path)
    said = cli(*command).err
    assert "had a chosen cut-off" in said and "--recall 0.8" in said and "neurotab retrain" in said
    assert cli(*command).err == ""


@pytest.mark.parametrize("output", ["-o", "--report"])
def test_no_output_replaces_any_of_several_inputs(output, cli, write, tmp_path):
    files = [write(CUSTOMERS[:100], "a.csv"), write(CUSTOMERS[100:200], "b.html")]
    ran = cli("train", *files, "--target=Exited", "-o", tmp_path / "m.ntab", output, files[1])
    ran.refused("would overwrite")
    with pytest.raises(neurotab.OutputError, match="would overwrite"):
        neurotab.train(files, target="Exited", report=files[1])


def test_every_option_is_saved_or_declared_to_be_for_one_run(bank):
    """An option that takes a path, a table or an object belongs in `choices.PER_RUN`."""
    saved, declared = bank.to_dict()["options"], choices.PER_RUN + choices.KEPT_ELSEWHERE
    assert sorted([*saved, *declared]) == sorted(field.name for field in fields(Options))
    for field in fields(Options):
        if field.name in saved:
            words = ("PathLike", "Frame", "Callable", "Recipe", "Client", "Any", "object")
            assert not any(word in str(field.type) for word in words), field.name


def test_saved_options_hold_no_path_and_read_back_as_given(bank, tiny, new_csv, tmp_path):
    given = {"ignore": ["Age"], "kind": {"Tenure": "category"}, "missing": {"Balance": [0, "?"]}}
    options = Options(target="Exited", seed=3, recipe=tiny, test=new_csv, **given)
    made = replace(bank.trained.provenance, choices=choices.record_choices(options))
    neurotab.Model(replace(bank.trained, provenance=made)).save(path := tmp_path / "m.ntab")
    kept = neurotab.load(path).trained.provenance.choices
    assert (given | {"seed": 3}).items() <= kept.options.items()
    assert kept.recipe == options.network and kept.had_test_table
    assert tiny.parent.name.encode() not in path.read_bytes()


def test_the_places_of_the_time_and_of_a_subjects_keys_are_no_part_of_the_id():
    trained = neurotab.load(Path(__file__).parent / "format-2" / "constrained.ntab").trained
    own, last = trained.predictor, len(trained.schema.variables) - 1
    trend, strangers = own.trend, own.strangers
    mirrored = replace(
        own,
        trend=replace(trend, variable=last - trend.variable, moved=trend.moved[::-1]),
        strangers=replace(
            strangers, variables=last - strangers.variables, keys=last - strangers.keys
        ),
    )
    longer = replace(own, trend=replace(trend, reach=trend.reach + 1))
    first, same, other = (networks_id(each, trained.target, "") for each in (own, mirrored, longer))
    assert first == same != other
