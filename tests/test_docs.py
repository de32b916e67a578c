"""The tutorial shows what it says it shows, the recipe manual is complete, and links resolve."""

import os
import re
import shlex
import subprocess
import sysconfig
import tomllib
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import get_args
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

import neurotab
from neurotab.features import preparation
from neurotab.network import recipe

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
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
    del models["synthetic_orders"]  # the demo's, of a log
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


def parsed(path):
    return MarkdownIt().enable("table").parse(path.read_text(encoding="utf-8"))


def anchors(path):
    """The anchors that GitHub gives a page's headings. A repeated one gains -1, -2 and so on."""
    found, seen = set(), Counter()
    for opening, heading in pairwise(parsed(path)):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            found.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
            seen[slug] += 1
    return found


def broken_links(path):
    parts = [part for token in parsed(path) for part in token.children or ()]
    broken = []
    for link in filter(None, (part.attrGet("href") or part.attrGet("src") for part in parts)):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = path.parent / unquote(url.path) if url.path else path
        if not target.exists() or (url.fragment and unquote(url.fragment) not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize(
    "path", sorted([*ROOT.glob("*.md"), *DOCS.glob("*.md")]), ids=lambda path: path.name
)
def test_every_relative_link_and_anchor_resolves(path):
    assert broken_links(path) == []


def test_a_broken_link_is_found(tmp_path):
    (tmp_path / "b.md").write_text("# `[The]` cut-off?\n## Twice\n## Twice\n```\n# code\n```\n")
    (tmp_path / "a.md").write_text(
        "# Top\n[a](#top) [b](b.md#the-cut-off) [c](b.md#twice-1) [d](https://example.com/x)\n\n"
        "| [e](#gone) | ![f](gone.png) |\n|---|---|\n| [g](b.md#code) | `[h](quoted.md)` |\n"
    )
    assert broken_links(tmp_path / "a.md") == ["#gone", "gone.png", "b.md#code"]
