"""Optional parts of the package, and how to install one that is absent."""

from importlib.util import find_spec

from neurotab.base.errors import MissingExtraError

_MODULES = {
    "sklearn": ("sklearn",),
    "serve": ("fastapi", "uvicorn"),
    "onnx": ("ndonnx", "onnxruntime"),
    "tune": ("optuna",),
    "cluster": ("distributed",),
}


def require_extra(extra: str, purpose: str) -> None:
    """Stop with install instructions unless the packages of `extra` are present."""
    if not all(find_spec(module) for module in _MODULES[extra]):
        raise MissingExtraError(
            f"{purpose} needs neurotab's {extra!r} extra. "
            f'In a clone of neurotab, run: pip install ".[{extra}]"'
        )
