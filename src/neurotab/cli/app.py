"""The list of commands."""

from typing import Annotated

import typer

from neurotab.cli.apply import compare, drift, evaluate, explain, predict
from neurotab.cli.console import print_text
from neurotab.cli.demo import demo
from neurotab.cli.learn import retrain, train, tune
from neurotab.cli.manage import describe, export, recipe, serve, threshold

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print_text(f"neurotab {version('neurotab')}")
        raise typer.Exit


@app.callback()
def _neurotab(
    _version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", is_eager=True, callback=_print_version),
    ] = False,
) -> None:
    """Turn a table into a neural network that people can trust and use.

    \b
    Examples:
      neurotab demo
      neurotab train customers.csv --target Exited -o churn.ntab
      neurotab predict churn.ntab new_customers.csv -o scored.csv
    """


for _command in (
    demo,
    train,
    predict,
    evaluate,
    compare,
    describe,
    recipe,
    explain,
    threshold,
    drift,
    retrain,
    tune,
    serve,
    export,
):
    app.command()(_command)
