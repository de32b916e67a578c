"""The commands that need no table: `describe`, `recipe`, `threshold`, `serve` and `export`."""

from typing import Annotated

from typer import Argument, Option

import neurotab
from neurotab.cli.arguments import (
    AsJson,
    ModelPath,
    Report,
    amount_option,
    check_destination,
    share_option,
)
from neurotab.cli.console import (
    new_page,
    print_json,
    print_page,
    print_text,
    save_report,
    showing_progress,
    tell,
)


def describe(model: ModelPath, report: Report = None, as_json: AsJson = False) -> None:
    """Show a model's columns, layers, history and scores.

    \b
    Examples:
      neurotab describe churn.ntab
      neurotab describe churn.ntab --report churn.html
    """
    from neurotab.report.save import check_report
    from neurotab.report.terminal.summary import show_description

    check_report(report, model)
    loaded = neurotab.load(model)
    if as_json:
        print_json(loaded.to_dict())
    else:
        show_description(page := new_page(), loaded.trained)
        print_page(page)
    save_report(report, loaded.trained, model)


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


def threshold(
    model: ModelPath,
    miss_cost: Annotated[
        float | None,
        amount_option("What one positive row costs, such as a lost customer."),
    ] = None,
    action_cost: Annotated[
        float | None, amount_option("What acting on one row costs, such as a call.")
    ] = None,
    save_rate: Annotated[
        float | None, share_option("How often acting works. By default, always.")
    ] = None,
    recall: Annotated[float | None, share_option("Find this share of the positive rows.")] = None,
    precision: Annotated[
        float | None, share_option("Be right for this share of the rows acted on.")
    ] = None,
    output: Annotated[
        str | None,
        Option("-o", "--output", metavar="MODEL", help="Save the model with this cut-off."),
    ] = None,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    """Choose the probability from which to act.

    Give the costs, or a wanted recall or precision. -o may be the model itself.

    \b
    Examples:
      neurotab threshold churn.ntab --miss-cost 500 --action-cost 20 --save-rate 0.3
      neurotab threshold churn.ntab --recall 0.8 -o churn.ntab --report plan.html
    """
    from neurotab.report.cutoff import threshold_sections
    from neurotab.report.save import check_report
    from neurotab.report.terminal.sections import show_sections

    check_report(report, model, output)
    if output is not None:
        check_destination(output, sort="a model")
    loaded = neurotab.load(model)
    chosen = loaded.threshold(
        miss_cost=miss_cost,
        action_cost=action_cost,
        save_rate=save_rate,
        recall=recall,
        precision=precision,
    )
    decided = loaded.with_cutoff(chosen)
    if output is not None:
        decided.save(output)
    if as_json:
        print_json(chosen.to_dict())
    else:
        show_sections(page := new_page(), threshold_sections(chosen, loaded.trained))
        page.gap()
        page.say(
            f"Saved in {output}." if output else "To make `predict` use it, save it with -o MODEL."
        )
        print_page(page)
    save_report(report, decided.trained, output or f"{model}, with a cut-off that is not saved")


def serve(
    model: ModelPath,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. By default, this machine only.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="The port.")] = 8000,
) -> None:
    """Score rows over HTTP, and on a page in the browser.

    \b
    Example:
      neurotab serve churn.ntab --port 8000
    """
    neurotab.load(model).serve(host=host, port=port)


def export(
    model: ModelPath,
    output: Annotated[str, Option("-o", "--output", metavar="FILE", help="The file to write.")],
) -> None:
    """Write a model as ONNX, to run it without Python.

    \b
    Example:
      neurotab export churn.ntab -o churn.onnx
    """
    check_destination(output, model, sort="an ONNX file")
    with showing_progress("Exporting"):
        (loaded := neurotab.load(model)).export(output)
    if derivation := loaded.trained.derivation:
        tell([derivation.records_note])
    tell([f"Wrote {output}."])
