"""Fit a classic recipe through neurotab's Python interface, on the tutorials' split."""

from pathlib import Path

# neurotab imports these on first use, and imports are in no tool's time for fitting.
import jax  # noqa: F401
import optax  # noqa: F401
import pandas as pd

import neurotab
from benchmarks.scripts.preparation import split
from benchmarks.scripts.tutorials import TUTORIALS, report_fit, script_parser


def main() -> None:
    parser = script_parser(__doc__)
    parser.add_argument("--recipe-file", help="run this in place of the named recipe")
    options = parser.parse_args()
    if options.epochs and not options.recipe_file:
        parser.error(
            "neurotab takes its epochs from the recipe; give a --recipe-file that sets them"
        )
    tutorial = TUTORIALS[options.recipe]
    rows = pd.read_csv(Path(options.data) / tutorial.file)
    train, test = split(rows.drop(columns=[*tutorial.ignore]))
    for seed in options.seeds:
        model = neurotab.train(
            train,
            target=tutorial.target,
            recipe=options.recipe_file or options.recipe,
            seed=seed,
            test=test,
            device="cpu",
        )
        report_fit(seed, model.seconds["fit"], model.evaluation.metrics[tutorial.metric].value)


if __name__ == "__main__":
    main()
