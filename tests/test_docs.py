"""The tutorial's commands run and show what it says they show. The recipe manual is complete."""

import os
import re
import shlex
import subprocess
import sysconfig
import tomllib
from pathlib import Path
from typing import get_args

import pytest

import neurotab
from neurotab.features import preparation
from neurotab.network import recipe

DOCS = Path(__file__).parents[1] / "docs"
pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


def blocks(name, *languages):
    return re.findall(rf"^```({'|'.join(languages)})\n(.*?)^```", page(name), re.S | re.M)


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The folder in which a reader ends, and the outcome of each command."""
    folder, outcomes = tmp_path_factory.mktemp("tutorial"), {}
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    for language, text in blocks("tutorial.md", "toml", "console"):
        if language == "toml":
            (folder / text.split()[1]).write_text(text, encoding="utf-8")
            continue
        for command in re.findall(r"^\$ (.*)", text.replace("\\\n", ""), re.M):
            words = shlex.split(command)
            if words[0] == "cd":
                folder /= words[1]
                continue
            outcomes[command] = subprocess.run(
                words, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
            )
    return folder, outcomes


def test_every_command_succeeds_but_the_one_that_explodes(tutorial):
    folder, outcomes = tutorial
    assert len(outcomes) > 10
    for command, outcome in outcomes.items():
        explodes = "exploding" in command
        assert outcome.returncode == (2 if explodes else 0), (command, outcome.stderr)
        assert "diverged" in outcome.stderr if explodes else outcome.stdout
    assert not (folder / "exploding.ntab").exists()


def test_the_customer_stays(tutorial):
    (outcome,) = (outcome for command, outcome in tutorial[1].items() if "--set" in command)
    header, row = (line.split(",") for line in outcome.stdout.splitlines())
    assert row[header.index("prediction")] == "0"


def test_the_networks_behave_as_the_tutorial_says(tutorial):
    folder, _ = tutorial
    models = {path.stem: neurotab.load(path) for path in folder.glob("*.ntab")}
    later = folder / "synthetic_later.csv"
    loss = {name: model.evaluate(later).metrics["log_loss"].value for name, model in models.items()}

    assert loss["default"] < loss["churn"] < loss["perceptron"] < loss["vanishing"]
    assert loss["careful"] < loss["large"]
    assert models["churn"].trained.predictor.parts[0].pack.layers()[1].parameters == 72
    stuck = models["vanishing"].evaluation.metrics["accuracy"]
    assert stuck.value == pytest.approx(stuck.baseline)
    assert stuck.baseline == pytest.approx(5 / 6, abs=0.02)
    assert models["perceptron"].evaluation.metrics["accuracy"].low < stuck.baseline
    history = models["large"].history
    assert history.training["loss"][-1] < 0.8 * history.training["loss"][10]
    assert history.validation["loss"][-1] > 1.1 * min(history.validation["loss"])

    cured = tomllib.loads((folder / "vanishing.toml").read_text().replace("sigmoid", "relu"))
    model = neurotab.train(
        folder / "synthetic_customers.csv", target="Exited", recipe=neurotab.Recipe(**cured)
    )
    assert model.evaluate(later).metrics["log_loss"].value < loss["perceptron"]


def test_the_manual_names_every_key_and_value():
    sections = [getattr(neurotab, name) for name in neurotab.__all__]
    keys = {key for section in sections for key in getattr(section, "model_fields", ())}
    choices = [recipe.Activation, recipe.Initialiser, recipe.Loss]
    choices += [preparation.Scaling, preparation.Transform, preparation.Gaps, preparation.Encoding]
    choices.append(recipe.Optimiser.model_fields["name"].annotation)
    values = {value for choice in choices for value in get_args(choice)}
    in_code_type = re.findall(r"`([^`\n]+)`", page("recipes.md"))

    assert len(keys) > 30
    assert not (keys | values) - set(re.findall(r"\w+", " ".join(in_code_type)))


def test_the_manuals_examples_are_valid_and_agree():
    recipes = [neurotab.Recipe(**tomllib.loads(text)) for _, text in blocks("recipes.md", "toml")]
    ((_, python),) = blocks("recipes.md", "python")
    names = {}
    exec(python[: python.index("model = ")], names)
    assert names["recipe"] == recipes[0]
