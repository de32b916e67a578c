"""The command `demo`."""

import shlex
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Annotated

from typer import Option

from neurotab.base.errors import OutputError
from neurotab.interfaces.cli.score import evaluate, predict
from neurotab.interfaces.cli.terminal import new_page, print_page, print_text
from neurotab.interfaces.cli.train import train

_PAST, _LATER, _NEW = (f"synthetic_{name}.csv" for name in ("customers", "later", "new"))
_MODEL = "synthetic.ntab"


def demo(
    keep: Annotated[
        str | None, Option(metavar="FOLDER", help="Keep the tables and the model in a new folder.")
    ] = None,
) -> None:
    """Train, evaluate and score on a synthetic bank's customers.

    \b
    Examples:
      neurotab demo
      neurotab demo --keep playground
    """
    if keep is None:
        with tempfile.TemporaryDirectory(prefix="neurotab-demo-") as folder, chdir(folder):
            _walk_through()
        print_text("\nNow try your own table: neurotab train DATA --target COLUMN -o MODEL.ntab")
        return
    try:
        Path(keep).mkdir()
    except OSError as error:
        raise OutputError(f"Cannot make the folder {keep}: {error.strerror}.") from None
    with chdir(keep):
        _walk_through()
    print_text(f"\nThe files are yours to try things on: cd {shlex.quote(keep)}")


def _walk_through() -> None:
    from neurotab.interfaces.synthetic import bank_customers
    from neurotab.table import write_batches

    customers = bank_customers(6500)
    write_batches([customers[:5000]], _PAST)
    write_batches([customers[5000:6000]], _LATER)
    write_batches([customers[6000:].drop("Exited")], _NEW)
    page = new_page()
    page.say("Which customers will leave the bank? These are synthetic: a formula made them up.")
    print_page(page)

    _announce(f"train {_PAST} --target Exited -o {_MODEL}")
    train(_PAST, target="Exited", output=_MODEL)
    _announce(f"evaluate {_MODEL} {_LATER}")
    evaluate(_MODEL, _LATER)
    _announce(f"predict {_MODEL} {_NEW} --top 5 --explain 2 --scores-only")
    predict(_MODEL, _NEW, top=5, explain=2, scores_only=True)


def _announce(command: str) -> None:
    print_text(f"\n$ neurotab {command}\n")
