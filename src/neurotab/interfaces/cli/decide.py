"""The commands `explain`, `threshold` and `drift`."""

from typing import Annotated

from typer import Exit, Option

from neurotab.interfaces.cli.options import (
    AsJson,
    BadCells,
    DataPath,
    Encoding,
    ModelPath,
    OptionalDataPath,
    Report,
    Sheet,
    amount_option,
    check_destination,
    check_order,
    share_option,
)
from neurotab.interfaces.cli.reporting import check_report, save_report
from neurotab.interfaces.cli.terminal import (
    new_page,
    print_json,
    print_page,
    showing_progress,
    tell,
)


def explain(
    model: ModelPath,
    data: OptionalDataPath = None,
    report: Report = None,
    bad_cells: BadCells = "stop",
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    as_json: AsJson = False,
) -> None:
    """Show which columns drive the predictions, and how.

    Without DATA, it shows what training measured on held-out rows. DATA needs the target column.

    \b
    Examples:
      neurotab explain churn.ntab
      neurotab explain churn.ntab last_quarter.csv
    """
    from neurotab.interfaces.cli.streaming import watched_batches
    from neurotab.interfaces.evaluating import explain_batches, needed_to_evaluate
    from neurotab.interfaces.model import load
    from neurotab.interfaces.scoring import Surprises
    from neurotab.report.drivers import show_drivers

    check_order(model, data)
    check_report(report, model, data)
    loaded, surprises = load(model), Surprises()
    if data is None:
        drivers = loaded.explain()
    else:
        with showing_progress("Reading") as progress:
            needed = needed_to_evaluate(loaded.trained)
            batches = watched_batches(data, encoding, sheet, needed, progress, stage="Reading")
            drivers = explain_batches(
                loaded.trained, batches, bad_cells=bad_cells, surprises=surprises
            )
    tell(surprises.notes)
    if as_json:
        print_json(drivers.to_dict())
    else:
        show_drivers(page := new_page(), drivers, loaded.trained.target)
        print_page(page)
    save_report(report, loaded.trained, drivers=drivers, notes=surprises.notes)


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
    as_json: AsJson = False,
) -> None:
    """Choose the probability from which to act.

    Give the costs, or a wanted recall or precision. -o may be the model itself.

    \b
    Examples:
      neurotab threshold churn.ntab --miss-cost 500 --action-cost 20 --save-rate 0.3
      neurotab threshold churn.ntab --recall 0.8 -o churn.ntab
    """
    from neurotab.interfaces.model import load
    from neurotab.report.decisions import show_threshold

    if output is not None:
        check_destination(output)
    loaded = load(model)
    chosen = loaded.threshold(
        miss_cost=miss_cost,
        action_cost=action_cost,
        save_rate=save_rate,
        recall=recall,
        precision=precision,
    )
    if output is not None:
        loaded.with_cutoff(chosen.cutoff).save(output)
    if as_json:
        print_json(chosen.to_dict())
        return
    show_threshold(page := new_page(), chosen)
    page.gap()
    page.say(
        f"Saved in {output}." if output else "To make `predict` use it, save it with -o MODEL."
    )
    print_page(page)


def drift(
    model: ModelPath,
    data: DataPath,
    bad_cells: BadCells = "stop",
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    as_json: AsJson = False,
) -> None:
    """Check that new rows still look like the training rows.

    It exits 1 on serious drift, so that a scheduled job can act on it.

    \b
    Example:
      neurotab drift churn.ntab this_month.csv
    """
    from neurotab.interfaces.cli.streaming import watched_batches
    from neurotab.interfaces.evaluating import drift_batches
    from neurotab.interfaces.scoring import Surprises
    from neurotab.model.file import load_model
    from neurotab.report.decisions import show_drift

    check_order(model, data)
    trained, surprises = load_model(model), Surprises()
    with showing_progress("Comparing") as progress:
        needed = [column.name for column in trained.used_columns]
        batches = watched_batches(data, encoding, sheet, needed, progress, stage="Comparing")
        found = drift_batches(trained, batches, bad_cells=bad_cells, surprises=surprises)
    tell(surprises.notes)
    if as_json:
        print_json(found.to_dict())
    else:
        show_drift(page := new_page(), found)
        print_page(page)
    if found.is_serious:
        raise Exit(1)
