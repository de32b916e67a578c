"""What holds for any table, and for any damage to a model file."""

import csv
import io
import json
import re
from contextlib import redirect_stderr, redirect_stdout

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

import neurotab
from neurotab.cli import run
from neurotab.model.file import _checksum
from tests.helpers.users import NEW, ONE, TINY

pytestmark = pytest.mark.filterwarnings("ignore::neurotab.DataWarning")

CELLS = [
    st.floats(),
    st.floats(-1e30, 1e30),
    st.integers(-(2**70), 2**70),
    st.integers(0, 3),
    st.booleans(),
    st.dates(),
    st.text(max_size=5),
    st.sampled_from(["NA", "12%", "1,5", "1.200", "=1+1", "03/09/2018", "\x1b[2J"]),
]


@st.composite
def tables(draw):
    # Rows are drawn from small pools, so that Hypothesis spends its effort on the odd values.
    random = np.random.default_rng(draw(st.integers(0, 9)))
    columns = {}
    for name in ("a", "b", "y"):
        cells = draw(st.sampled_from(CELLS)) | st.none()
        pool = draw(st.lists(cells, min_size=3, max_size=12, unique_by=repr))
        columns[name] = [pool[place] for place in random.integers(len(pool), size=40)]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@settings(max_examples=20)
@given(tables())
def test_training_gives_finite_scores_or_a_clear_error(shared, rows):
    try:
        model = neurotab.train(rows, target="y", recipe=TINY)
    except neurotab.NeurotabError:
        return
    for scores in model.predict(rows, scores_only=True, bad_cells="missing"):
        assert np.isfinite(list(scores.values())[bool(model.trained.target.classes) :]).all()
    assert "\x1b" not in repr(model) + model.describe()
    model.save(shared / "any.ntab")
    # The file leaves out the cells that a note quotes, and nothing else.
    parts = " ".join(neurotab.load(shared / "any.ntab").describe().split()).split("(not shown)")
    assert re.fullmatch(".+".join(map(re.escape, parts)), " ".join(model.describe().split()))


def command(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()):
        return run(list(map(str, arguments))), out.getvalue()


@given(
    st.lists(
        st.tuples(
            st.integers(0, len(NEW) - 1),
            st.text(st.characters(categories=["L", "N", "P", "Zs"]) | st.sampled_from('\n",;')),
        ),
        max_size=8,
    )
)
def test_each_row_comes_back_once_in_order_and_unchanged(bank, bank_file, shared, picks):
    rows = [[*map(str, NEW.row(place)), f"a{note}z"] for place, note in picks]
    with (shared / "any.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([[*NEW.columns, "note"], *rows])
    assert command("predict", bank_file, shared / "any.csv", "-o", shared / "out.csv")[0] == 0
    with (shared / "out.csv").open(newline="", encoding="utf-8") as stream:
        _, *scored = csv.reader(stream)
    assert [row[:-3] for row in scored] == rows
    expected = bank.predict(NEW[[place for place, _ in picks]] if picks else NEW.clear())
    assert [float(row[-1]) for row in scored] == pytest.approx(expected["probability_1"].to_list())


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_a_cut_or_corrupted_model_is_refused_or_unchanged(bank, bank_file, shared, where, flip):
    content = bytearray(bank_file.read_bytes())
    place = int(where * len(content))
    content[place] ^= flip
    (path := shared / "damaged.ntab").write_bytes(content if flip else content[:place])
    try:
        assert neurotab.load(path).predict(ONE) == bank.predict(ONE)
    except neurotab.ModelFileError as error:
        assert "damaged.ntab" in str(error)


def places(node, path=()):
    """The path of each value in some JSON. A list is represented by its two ends."""
    if path:
        yield path
    if isinstance(node, dict | list) and node:
        for key in node if isinstance(node, dict) else {0, len(node) - 1}:
            yield from places(node[key], (*path, key))


def altered(source, path, value, destination):
    """Save a model with one value changed, and a checksum that hides the change."""
    with safetensors.safe_open(source, "numpy") as file:
        header = json.loads(file.metadata()["neurotab"])
    tensors, node = safetensors.numpy.load_file(source), (model := json.loads(header["model"]))
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = value
    header["model"] = json.dumps(model)
    header["sha256"] = _checksum(header["model"], tensors)
    safetensors.numpy.save_file(tensors, destination, {"neurotab": json.dumps(header)})


def paths_in(source):
    with safetensors.safe_open(source, "numpy") as file:
        return list(places(json.loads(json.loads(file.metadata()["neurotab"])["model"])))


ODD = [None, -1, 0, 10**6, 1e308, float("nan"), float("inf"), "", "0", "Age", [], {}, [[]], True]


def uses(model, table):
    return [
        *((verb, model, *extra) for verb in ("describe", "explain") for extra in ((), ["--json"])),
        *((verb, model, table) for verb in ("evaluate", "drift")),
        ("predict", model, table, "--top=1", "--explain=2"),
        ("threshold", model, "--miss-cost=5", "--action-cost=1"),
    ]


@settings(max_examples=80)
@given(st.randoms(use_true_random=False), st.sampled_from(ODD))
def test_an_altered_model_works_or_is_refused(bank_file, shared, random, value):
    if not (table := shared / "few.csv").exists():
        pl.DataFrame(NEW.head(40)).write_csv(table)
    path = random.choice(paths_in(bank_file))
    altered(bank_file, path, value, shared / "altered.ntab")
    assert command("predict", shared / "altered.ntab", table)[0] in (0, 2), path
    for arguments in uses(shared / "altered.ntab", table):
        assert command(*arguments)[0] in (0, 1, 2), (path, arguments)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("distributions", 0, "counts"), []),
        (("distributions", 0, "bins", "marks"), []),
        (("distributions", 0, "bins", "marks", -1), float("inf")),
        (("distributions", 1, "bins", "marks", -1), 10**6),
        (("evaluation", "confusion", "labels"), []),
        (("drivers", "effects", 0, "labels"), []),
        (("background", "values"), "0"),
        (("sketch", "limit"), -1),
    ],
)
def test_parts_that_scoring_does_not_use_are_checked_on_loading(bank_file, tmp_path, path, value):
    altered(bank_file, path, value, tmp_path / "altered.ntab")
    with pytest.raises(neurotab.ModelFileError, match="damaged"):
        neurotab.load(tmp_path / "altered.ntab")
