"""The errors that a user can cause and mend, and the warning about data."""

import difflib
import warnings
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any

_CHOICES_SHOWN = 12

_MODULES = {
    "sklearn": ("sklearn",),
    "serve": ("fastapi", "uvicorn"),
    "onnx": ("ndonnx", "onnxruntime"),
    "tune": ("optuna",),
    "cluster": ("distributed",),
    "sql": ("adbc_driver_postgresql", "adbc_driver_sqlite"),
}


class NeurotabError(Exception):
    """A mistake in the input or the options. The command line prints it and exits 2."""


class TableError(NeurotabError, ValueError):
    """A table, or a cell in it, cannot be read or used."""


class OptionError(NeurotabError, ValueError):
    """An option has an impossible value, or contradicts another."""


class RecipeError(NeurotabError, ValueError):
    """A recipe is misspelt, impossible, or does not fit the table."""


class TrainingError(NeurotabError):
    """Training could not finish, such as when a network diverges."""


class ClusterError(NeurotabError):
    """A Dask cluster cannot be reached, or cannot do the work."""


class ModelFileError(NeurotabError):
    """A model file is missing, damaged, foreign, or newer than this release."""


class OutputError(NeurotabError):
    """A result could not be written. Existing files are still whole."""


class WorseModelError(NeurotabError):
    """A retrained model is not fit to replace the old one. It is here as `model`."""

    def __init__(self, message: str, model: Any = None) -> None:
        super().__init__(message)
        self.model = model


class MissingExtraError(NeurotabError, ImportError):
    """A feature needs an optional package that is not installed."""


def is_fault(error: BaseException) -> bool:
    """Tell a failure from an order to stop."""
    return isinstance(error, Exception) or is_panic(error)


def is_panic(error: BaseException) -> bool:
    """A panic in Rust is not an `Exception`, and each library has a class of its own for it."""
    return type(error).__name__ == "PanicException"


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest of `choices` to `word`, or else lists them."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if nearest := difflib.get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    names = [repr(choice) for choice in by_folded.values()]
    more = len(names) - _CHOICES_SHOWN
    listed = ", ".join(names[:_CHOICES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
    return f"The choices are {listed}."


def require_extra(extra: str, purpose: str) -> None:
    """Stop with install instructions unless the packages of `extra` are present."""
    if not all(find_spec(module) for module in _MODULES[extra]):
        raise MissingExtraError(
            f"{purpose} needs neurotab's {extra!r} extra. "
            f'In a clone of neurotab, run: pip install ".[{extra}]"'
        )


class DataWarning(UserWarning):
    """Something in the data deserves a look, such as a category that training never had."""

    @property
    def notes(self) -> list[str]:
        """Each of the things, as a sentence."""
        return str(self).split("\n")


def warn(notes: Iterable[str]) -> None:
    """Give all the notes as one warning, at the line that called the public function."""
    if text := "\n".join(notes):
        warnings.warn(text, DataWarning, stacklevel=3)
