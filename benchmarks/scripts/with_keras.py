"""Fit a classic recipe in Keras: on TensorFlow as the tutorials do, or tuned for speed on JAX."""

import os
import sys
import time

import numpy as np

from benchmarks.scripts.preparation import prepare, score
from benchmarks.scripts.tutorials import TUTORIALS, report_fit, script_parser


def main() -> None:
    parser = script_parser(__doc__)
    parser.add_argument("--backend", choices=["tensorflow", "jax"], required=True)
    options = parser.parse_args()
    tutorial, tuned = TUTORIALS[options.recipe], options.backend == "jax"
    os.environ["KERAS_BACKEND"] = options.backend
    # Keras imports the other back end too, if it finds it. A user need not have both.
    sys.modules["tensorflow" if tuned else "jax"] = None
    import keras

    x_train, x_test, y_train, y_test = prepare(tutorial, options.data)
    trained_rows = int(len(x_train) * (1 - tutorial.validation_share))
    # Each epoch's full batches run as one compiled call.
    tuning = {
        "jit_compile": True,
        "steps_per_execution": trained_rows // tutorial.batch,
    }
    for seed in options.seeds:
        keras.utils.set_random_seed(seed)
        start = time.perf_counter()
        hidden = [
            keras.layers.Dense(width, "relu", kernel_initializer=tutorial.initialiser)
            for width in tutorial.widths
        ]
        output = keras.layers.Dense(1, None if tutorial.is_regression else "sigmoid")
        model = keras.Sequential([keras.Input(x_train.shape[1:]), *hidden, output])
        model.compile(
            optimizer=tutorial.optimiser,
            loss="mean_squared_logarithmic_error"
            if tutorial.is_regression
            else "binary_crossentropy",
            metrics=[] if tutorial.is_regression else ["accuracy"],
            **(tuning if tuned else {}),
        )
        model.fit(
            x_train,
            y_train,
            batch_size=tutorial.batch,
            epochs=options.epochs or tutorial.epochs,
            validation_split=tutorial.validation_share,
            validation_batch_size=len(x_train) if tuned else None,
            verbose=0 if tuned else "auto",
        )
        seconds = time.perf_counter() - start
        predicted = np.asarray(model(x_test)) if tuned else model.predict(x_test)
        report_fit(seed, seconds, score(tutorial, y_test, predicted))


if __name__ == "__main__":
    main()
