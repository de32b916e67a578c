"""Recipes as TOML: the ones that ship with neurotab, and the user's own."""

import os
import tomllib
from functools import cache
from importlib.resources import files
from pathlib import Path

import tomli_w

from neurotab.base.errors import RecipeError, suggest
from neurotab.base.files import PathLike
from neurotab.base.urls import refuse_url
from neurotab.network.recipe import Recipe

_SHIPPED = files("neurotab.network") / "recipes"
_LARGEST_FILE = 10_000_000


def recipe_names() -> list[str]:
    """The recipes that ship with neurotab."""
    return sorted(entry.name.removesuffix(".toml") for entry in _SHIPPED.iterdir())


def recipe_text(name: str) -> str:
    """A shipped recipe's file, comments included."""
    if name not in recipe_names():
        raise RecipeError(f"There is no recipe or file {name!r}. {suggest(name, recipe_names())}")
    return (_SHIPPED / f"{name}.toml").read_text(encoding="utf-8")


def load_recipe(recipe: Recipe | PathLike) -> Recipe:
    """A recipe by its name, or from a TOML file."""
    if isinstance(recipe, Recipe):
        return recipe
    if not isinstance(recipe, str | os.PathLike):
        raise RecipeError(
            f"A recipe is a name, the path of a TOML file or a Recipe, not {type(recipe).__name__}."
        )
    refuse_url(recipe, "a recipe")
    path = Path(recipe)
    try:
        if isinstance(recipe, str) and (
            recipe in recipe_names() or not (path.suffix or path.exists())
        ):
            return _shipped(recipe)
        with path.open(encoding="utf-8-sig") as stream:
            text = stream.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise RecipeError(f"Cannot open the recipe {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise RecipeError(f"{path} is not UTF-8 text. Save the recipe again as UTF-8.") from None
    if len(text) > _LARGEST_FILE:
        raise RecipeError(f"{path} is far too large to be a recipe.")
    return _parse(text, name=path.stem, source=str(path))


def recipe_toml(recipe: Recipe) -> str:
    """A file that `load_recipe` reads back as the same recipe."""
    changed = recipe.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
    # Without a name, the recipe would take its file's.
    return tomli_w.dumps({"name": recipe.name} | changed)


@cache
def _shipped(name: str) -> Recipe:
    return _parse(recipe_text(name), name=name, source=name)


def _parse(text: str, *, name: str, source: str) -> Recipe:
    try:
        keys = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise RecipeError(f"{source} is not valid TOML: {error}.") from None
    try:
        return Recipe(**{"name": name, **keys})
    except RecipeError as error:
        raise RecipeError(f"{source}: {error}") from None
