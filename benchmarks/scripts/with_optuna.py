"""Let Optuna drive Keras through given trials for a given time, and print how many it finished.

The folder holds `rows.npz` and `job.json`, as `benchmarks.tuning` writes them. Imports are not
timed, and a trial that is under way when the time runs out still counts.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np

FOLDS = 5
OPTIMISERS = {"muon": "adam", "momentum": "sgd"}


def build(keras, recipe: dict, task: str, inputs: int, outputs: int):
    layers = [keras.Input((inputs,))]
    for layer in recipe["layers"]:
        activation = "leaky_relu" if layer["activation"] == "prelu" else layer["activation"]
        start = layer["initialiser"]
        layers.append(keras.layers.Dense(layer["units"], activation, kernel_initializer=start))
        layers += [keras.layers.Dropout(layer["dropout"])] if layer["dropout"] else []
    link, loss = {
        "binary": ("sigmoid", "binary_crossentropy"),
        "multiclass": ("softmax", "sparse_categorical_crossentropy"),
        "regression": (None, "mse"),
    }[task]
    model = keras.Sequential([*layers, keras.layers.Dense(outputs, link)])
    name, rate = (recipe["optimiser"][key] for key in ("name", "learning_rate"))
    optimiser = {"class_name": OPTIMISERS.get(name, name), "config": {"learning_rate": rate}}
    model.compile(optimizer=keras.optimizers.get(optimiser), loss=loss)
    return model


def main() -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    sys.modules["jax"] = None  # Keras would import it too
    import keras
    import optuna

    folder = Path(sys.argv[1])
    job = json.loads((folder / "job.json").read_text(encoding="utf-8"))
    rows = np.load(folder / "rows.npz")
    x, y, task = rows["x"], rows["y"], job["task"]
    y = (y - y.mean()) / y.std() if task == "regression" else y
    outputs = int(y.max()) + 1 if task == "multiclass" else 1
    folds = np.arange(len(x)) % FOLDS

    def objective(trial: optuna.Trial) -> float:
        given = job["trials"][trial.number]
        training, losses = given["recipe"]["training"], []
        batch = job["auto_batch"] if training["batch_size"] == "auto" else training["batch_size"]
        for fold in range(FOLDS if given["state"] == "finished" else 1):
            keras.backend.clear_session(free_memory=False)
            model, own = build(keras, given["recipe"], task, x.shape[1], outputs), folds == fold
            model.fit(x[~own], y[~own], batch, max(1, round(training["epochs"])), verbose=0)
            losses.append(model.evaluate(x[own], y[own], batch_size=len(x), verbose=0))
        return float(np.mean(losses))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study()
    study.optimize(objective, n_trials=len(job["trials"]), timeout=job["seconds"])
    print(len(study.trials))


if __name__ == "__main__":
    main()
