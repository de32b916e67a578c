"""Small jobs on synthetic rows, and a record of what the engine fed them."""

from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np

from neurotab.engine import loop
from neurotab.engine.feed import Feed
from neurotab.engine.job import Job, Run
from neurotab.features.encoder import fit_encoder
from neurotab.features.rows import Rows
from neurotab.network.head import Head
from neurotab.table import Schema, Target
from neurotab.table.kinds.number import NumberColumn

TARGETS = {
    "binary": Target(name="y", task="binary", classes=("no", "yes"), positive="yes"),
    "multiclass": Target(name="y", task="multiclass", classes=("a", "b", "c")),
    "regression": Target(name="y", task="regression"),
}
NO_FOLD = 9


def synthetic_rows(task, count=200, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(count, 4))
    score = values[:, 0] - values[:, 1] + 0.3 * rng.normal(size=count)
    truth = {
        "binary": score > 0,
        "multiclass": np.digitize(score, [-0.6, 0.6]),
        "regression": 200 * np.exp(0.4 * score),
    }[task]
    return Rows(values, truth.astype(float), np.ones(count), np.arange(count) % 5)


def make_job(recipe, task, rows, held_out=(NO_FOLD,), seed=0):
    columns = [NumberColumn(name=f"x{i}") for i in range(rows.values.shape[1])]
    return Job(
        runs=(Run(recipe=recipe, held_out=held_out, seed=seed),),
        source=rows,
        scored=rows,
        encoder=fit_encoder(rows, Schema(tuple(columns)), TARGETS[task], recipe.inputs),
        head=Head.fit(TARGETS[task], rows.truth, recipe.training.loss),
        device="cpu",
    )


@dataclass
class Fed:
    """The starting weights, and each chunk's block and (member, step, batch) rows."""

    start: object = None
    chunks: list = field(default_factory=list)
    structure: object = None


def watch(monkeypatch):
    """Record what the next job is given, and change none of it."""
    fed, blocks = Fed(), {}

    def after(owner, name, note):
        original = getattr(owner, name)

        def noting(*arguments, **named):
            result = original(*arguments, **named)
            note(result, *arguments)
            return result

        monkeypatch.setattr(owner, name, noting)

    after(loop, "initialise", lambda start, *_: setattr(fed, "start", deepcopy(start.merge())))
    after(loop, "program_for", lambda _, structure, __: setattr(fed, "structure", structure))
    after(Feed, "block", lambda block, *_: blocks.update({id(block.training_rows): block}))
    after(Feed, "shuffle", lambda order, _, rows, __: fed.chunks.append((blocks[id(rows)], order)))
    return fed
