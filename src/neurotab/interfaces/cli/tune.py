"""The command `tune`."""

import inspect
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from neurotab.interfaces.cli import train
from neurotab.interfaces.cli.options import check_destination
from neurotab.interfaces.cli.reporting import save_report
from neurotab.interfaces.cli.terminal import new_page, print_json, print_page, showing_progress


def tune(
    *,
    minutes: Annotated[
        float | None,
        Option(metavar="N", help="About how long to take in all: 2, unless --trials is given."),
    ] = None,
    trials: Annotated[int | None, Option(metavar="N", help="How many designs to try.")] = None,
    **given: Any,
) -> None:
    """Search network designs, and blend the best with the default model.

    The best design is also saved as a recipe beside the model. A --recipe is one more starting
    point. If the search is killed, the same command resumes it.

    \b
    Examples:
      neurotab tune customers.csv --target Exited -o churn.ntab
      neurotab tune customers.csv --target Exited --minutes 10 -o churn.ntab
    """
    output = given["output"]
    recipe_file = f"{output.removesuffix('.ntab')}.recipe.toml"
    options = train.checked_arguments(given)
    check_destination(recipe_file, *train.input_files(given))
    with showing_progress("Starting") as progress:
        from neurotab.interfaces.tune import TunedModel, run_search

        journal = Path(f"{output}.search")
        tuned = run_search(
            **options, minutes=minutes, trials=trials, journal=journal, progress=progress
        )
        model = TunedModel(tuned.model, tuned.leaderboard)
        model.save(output)
        model.save_recipe(recipe_file)
        tuned.journal.remove()

    if given["as_json"]:
        from neurotab.report.facts import summary_facts

        search = model.leaderboard.to_dict() | {"recipe_file": recipe_file}
        print_json(summary_facts(model.trained) | {"search": search})
    else:
        from neurotab.report.leaderboard import show_leaderboard
        from neurotab.report.summary import show_summary

        show_leaderboard(page := new_page(), model.leaderboard)
        show_summary(page, model.trained, saved_as=output)
        page.say(f"The best single design is in {recipe_file}, to edit and give to --recipe.")
        print_page(page)
    save_report(given["report"], model.trained)


def _with_options_of_train() -> inspect.Signature:
    """Typer reads a command's options from its signature."""
    *own, _ = inspect.signature(tune).parameters.values()
    shared = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for parameter in inspect.signature(train.train).parameters.values()
    ]
    needed = [parameter for parameter in shared if parameter.default is parameter.empty]
    return inspect.Signature([*needed, *own, *shared[len(needed) :]])


tune.__signature__ = _with_options_of_train()  # type: ignore[attr-defined]
