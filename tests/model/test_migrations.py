"""A file's format decides whether it is upgraded, read as it is, or refused."""

import json
from pathlib import Path

import pytest
import safetensors
import safetensors.numpy

from neurotab.base.errors import ModelFileError
from neurotab.model import migrations
from neurotab.model.file import load_model, save_model

OLD = Path(__file__).parent / "format-1" / "regression.ntab"


def header_of(path):
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["neurotab"])


def old_file_with(folder, **changes):
    metadata = {"neurotab": json.dumps(header_of(OLD) | changes)}
    safetensors.numpy.save_file(safetensors.numpy.load_file(OLD), folder / "m.ntab", metadata)
    return folder / "m.ntab"


def test_an_old_model_is_upgraded_once_and_saved_in_the_second_format(tmp_path, monkeypatch):
    def add_to_seed(model):
        model["provenance"]["seed"] += 1

    seed = json.loads(header_of(OLD)["model"])["provenance"]["seed"]
    monkeypatch.setitem(migrations._STEPS, 1, (*migrations._STEPS[1], add_to_seed))
    save_model(load_model(OLD), tmp_path / "new.ntab")
    assert header_of(tmp_path / "new.ntab")["format"] == 2
    assert load_model(tmp_path / "new.ntab").provenance.seed == seed + 1


def test_a_file_that_fails_its_checksum_is_not_upgraded(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setitem(migrations._STEPS, 1, (seen.append,))
    with pytest.raises(ModelFileError, match="is damaged"):
        load_model(old_file_with(tmp_path, sha256="0" * 64))
    assert not seen


@pytest.mark.parametrize("version", [0, -1, 1.0, 1.5, 2.5, True, "1", None, [1]], ids=repr)
def test_a_format_that_never_existed_is_damage(version, tmp_path):
    with pytest.raises(ModelFileError, match="is damaged"):
        load_model(old_file_with(tmp_path, format=version))


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    with pytest.raises(ModelFileError, match=r"newer neurotab \(format 3; this one reads up to 2"):
        load_model(old_file_with(tmp_path, format=3))
