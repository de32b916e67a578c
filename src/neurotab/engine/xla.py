"""Every private or experimental option of JAX and XLA, and compiling with those that still work.

They only make training faster, and any release may drop one. Training then goes on without it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

Function = Callable[..., Any]
Option = tuple[str, str | int | bool]  # a name and its value

_CPU_OPTIONS: tuple[Option, ...] = (
    ("xla_cpu_prefer_vector_width", 512),
    # These save a third of the time to compile, and the steps take no longer.
    ("xla_backend_optimization_level", 1),
    ("xla_llvm_disable_expensive_passes", True),
    ("xla_cpu_parallel_codegen_split_count", 2),
)
# The older code generator takes half as long, and its steps take a sixth longer.
_SOONER: Option = ("xla_cpu_use_fusion_emitters", False)
# The matrix library is fastest on products alone, and cannot run inside one function.
_LIBRARY = "xla_cpu_experimental_ynn_fusion_type"
_LIBRARY_FOR_PRODUCTS, _NO_LIBRARY = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT", ""
# Not a compiler option, but a mark on a call.
_ONE_FUNCTION: Option = ("xla_cpu_small_call", "true")

_rejected: set[Option] = set()


def compile_function(
    function: Function, arguments: Sequence[Any], device: Any, *, tiny: bool, brief: bool = False
) -> Function:
    """Compile `function(wrap, *arguments)`, which may write over the first of `arguments`.

    It must call its loop as `wrap(loop)(...)`, and the loop must return a state and outputs.
    A `tiny` loop is emitted as one function. Otherwise it spends most of its time between kernels.
    A `brief` one runs for less time than it takes to compile.
    """
    library = (_LIBRARY, _NO_LIBRARY if tiny else _LIBRARY_FOR_PRODUCTS)
    wanted = (*_CPU_OPTIONS, library, *[_SOONER] * brief) if device.platform == "cpu" else ()
    options = [option for option in wanted if option not in _rejected]
    as_one = tiny and library in options and _ONE_FUNCTION not in _rejected

    def attempt(wrap: Callable[[Function], Function]) -> Function:
        jitted = jax.jit(partial(function, wrap), donate_argnums=0, compiler_options=dict(options))
        return jitted.lower(*arguments).compile()

    try:
        return attempt(_as_one_function if as_one else _as_it_is)
    except Exception:
        # Trials find what is at fault, as neither an error's type nor its words are promised.
        if rejected := [option for option in options if not _accepts(device, option)]:
            _rejected.update(rejected)
            return compile_function(function, arguments, device, tiny=tiny, brief=brief)
        if not as_one:
            raise
    executable = attempt(_as_it_is)
    _rejected.add(_ONE_FUNCTION)
    return executable


def _accepts(device: Any, option: Option) -> bool:
    """Whether XLA compiles a function that cannot be at fault itself with this option."""
    trivial = jax.jit(lambda x: x + 1, compiler_options=dict([option]))
    try:
        trivial.lower(jax.device_put(np.float32(0), device)).compile()
    except Exception:
        return False
    return True


def _as_it_is(loop: Function) -> Function:
    return loop


def _as_one_function(loop: Function) -> Function:
    # Imported here, so that a JAX without it fails where `compile_function` can do without.
    from jax.experimental.xla_metadata import set_xla_metadata

    mark: Function = set_xla_metadata

    def marked(*arguments: Any) -> tuple[Any, Any]:
        state, outputs = jax.jit(loop)(*arguments)
        return state, mark(outputs, **dict([_ONE_FUNCTION]), inlineable="false")

    return marked
