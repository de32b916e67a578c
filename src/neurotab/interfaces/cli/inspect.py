"""The commands `describe` and `recipe`."""

from typing import Annotated

from typer import Argument

from neurotab.interfaces.cli.options import AsJson, ModelPath
from neurotab.interfaces.cli.terminal import new_page, print_json, print_page, print_text


def describe(model: ModelPath, as_json: AsJson = False) -> None:
    """Show a model's columns, layers, history and scores.

    \b
    Example:
      neurotab describe churn.ntab
    """
    from neurotab.model.file import load_model
    from neurotab.report.description import show_description
    from neurotab.report.facts import description_facts

    trained = load_model(model)
    if as_json:
        print_json(description_facts(trained))
    else:
        show_description(page := new_page(), trained)
        print_page(page)


def recipe(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="The recipe to print.")] = None,
) -> None:
    """List the network recipes, or print one to edit.

    \b
    Example:
      neurotab recipe churn-adam > mine.toml
      neurotab train customers.csv --target Exited --recipe mine.toml -o mine.ntab
    """
    from neurotab.network.library import load_recipe, recipe_names, recipe_text

    if name is not None:
        print_text(recipe_text(name).rstrip())
        return
    page = new_page()
    page.table([[each, load_recipe(each).description] for each in recipe_names()], "<<")
    page.gap()
    page.say("`neurotab recipe NAME` prints one, and `neurotab train --recipe NAME` trains it.")
    print_page(page)
