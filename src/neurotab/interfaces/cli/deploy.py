"""The commands `serve` and `export`."""

from typing import Annotated

from typer import Option

from neurotab.interfaces.cli.options import ModelPath, check_destination
from neurotab.interfaces.cli.terminal import showing_progress, tell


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
    import neurotab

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
    import neurotab

    check_destination(output, model)
    with showing_progress("Exporting"):
        neurotab.load(model).export(output)
    tell([f"Wrote {output}."])
