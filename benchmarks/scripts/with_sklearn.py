"""Fit a classic recipe with scikit-learn's MLP: the same layers, batches and epochs.

It has no Adamax and no logarithmic loss, so it uses Adam, and squared error on the scaled logarithm
of the target. It leaves out the rows that Keras validates on, and is spared scoring them.
"""

import time
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor

from benchmarks.scripts.preparation import prepare, score
from benchmarks.scripts.tutorials import TUTORIALS, report_fit, script_parser


def main() -> None:
    options = script_parser(__doc__).parse_args()
    tutorial = TUTORIALS[options.recipe]
    epochs = options.epochs or tutorial.epochs
    warnings.simplefilter("ignore", ConvergenceWarning)

    x_train, x_test, y_train, y_test = prepare(tutorial, options.data)
    if tutorial.is_regression:
        logged = np.log1p(y_train)
        y_train = (logged - logged.mean()) / logged.std()
    trained_rows = int(len(x_train) * (1 - tutorial.validation_share))
    for seed in options.seeds:
        start = time.perf_counter()
        model = (MLPRegressor if tutorial.is_regression else MLPClassifier)(
            hidden_layer_sizes=tutorial.widths,
            batch_size=tutorial.batch,
            max_iter=epochs,
            n_iter_no_change=epochs,
            alpha=0,
            epsilon=1e-7,
            random_state=seed,
        ).fit(x_train[:trained_rows], y_train[:trained_rows])
        seconds = time.perf_counter() - start
        predicted = model.predict(x_test)
        if tutorial.is_regression:
            predicted = np.expm1(predicted * logged.std() + logged.mean())
        report_fit(seed, seconds, score(tutorial, y_test, predicted))


if __name__ == "__main__":
    main()
