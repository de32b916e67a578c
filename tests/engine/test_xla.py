"""Training goes on without an option that XLA rejects or JAX lacks, and real errors surface."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from neurotab.engine import program, xla
from neurotab.engine.loop import run_job
from neurotab.network.recipe import Layer, Recipe, Training
from tests.engine.helpers import make_job, synthetic_rows

UNKNOWN = ("xla_cpu_option_that_never_existed", 1)


def train(units):
    """A tiny network with 6 units, and not with 400. Each call compiles."""
    program._programs.cache_clear()
    recipe = Recipe(layers=[Layer(units=units)], training=Training(epochs=2))
    job = make_job(recipe, "binary", synthetic_rows("binary"), held_out=(0,))
    return run_job(job)[0].held_out


@pytest.fixture(scope="module")
def expected():
    return {units: train(units) for units in (6, 400)}


@pytest.fixture(autouse=True)
def nothing_rejected_yet(monkeypatch):
    monkeypatch.setattr(xla, "_rejected", set())


@pytest.fixture
def options_tried(monkeypatch):
    tried, jit = [], jax.jit

    def noting(function, **named):
        if "compiler_options" in named:
            tried.append(named["compiler_options"])
        return jit(function, **named)

    monkeypatch.setattr(jax, "jit", noting)
    return tried


def test_an_unknown_option_alone_is_dropped_and_is_not_tried_again(
    expected, monkeypatch, options_tried
):
    monkeypatch.setattr(xla, "_CPU_OPTIONS", (UNKNOWN, *xla._CPU_OPTIONS))

    np.testing.assert_array_equal(train(6), expected[6])
    assert UNKNOWN[0] in options_tried[0]
    assert UNKNOWN in xla._rejected

    options_tried.clear()
    np.testing.assert_array_equal(train(400), expected[400])
    assert [set(options) for options in options_tried] == [
        {name for name, _ in xla._CPU_OPTIONS[1:]} | {"xla_cpu_experimental_ynn_fusion_type"}
    ]


@pytest.mark.parametrize(
    ("setting", "units"), [("_LIBRARY", 6), ("_LIBRARY", 400), ("_LIBRARY_FOR_PRODUCTS", 400)]
)
def test_training_survives_a_renamed_option_or_value(expected, monkeypatch, setting, units):
    monkeypatch.setattr(xla, setting, "renamed")
    np.testing.assert_allclose(train(units), expected[units], atol=1e-5)
    (rejected,) = xla._rejected
    assert "renamed" in rejected


def test_training_survives_a_jax_without_the_experimental_module(expected, monkeypatch):
    monkeypatch.setitem(sys.modules, "jax.experimental.xla_metadata", None)
    np.testing.assert_allclose(train(6), expected[6], atol=1e-5)
    assert xla._rejected == {xla._ONE_FUNCTION}


@pytest.mark.parametrize("tiny", [False, True])
def test_an_error_in_the_program_itself_is_raised_and_blames_no_option(tiny):
    def loop(x):
        absent = jax.ffi.ffi_call("no_such_kernel", jax.ShapeDtypeStruct(x.shape, x.dtype))
        return x + 1, absent(x)

    with pytest.raises(jax.errors.JaxRuntimeError, match="no_such_kernel"):
        xla.compile_function(
            lambda wrap, x: wrap(loop)(x), [jnp.ones(3)], jax.devices("cpu")[0], tiny=tiny
        )
    assert not xla._rejected
