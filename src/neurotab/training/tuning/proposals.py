"""Deciding what to try next, and which choices mattered. The only user of Optuna's studies."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import optuna

from neurotab.network.recipe import Recipe
from neurotab.training.tuning.space import OF_PACK, SHAPE, Choices, Space
from neurotab.training.tuning.trials import Trial

# Of every so many packs, one keeps a shape that is already compiled.
_OLD_SHAPE_EVERY = 2
# A network's size is changed twice as often as the rest of its shape.
_CHANGES_OF_SHAPE = (*SHAPE, "layers", "width")
# How many times the work of the heaviest starting recipe a trial may be.
_MOST_WORK = 5.0
_DRAWS = 20
_FEWEST_FOR_IMPORTANCES = 30


class Proposer:
    """Varies a good design: most choices are kept, and TPE (Bergstra et al., 2011) makes the rest.

    What it proposes depends only on the seed and on the trials that it was told of.
    """

    def __init__(self, space: Space, work: Callable[[Recipe], float]) -> None:
        self._space, self._work = space, work
        self._most_work = _MOST_WORK * max(map(work, space.starts))
        self._study = _new_study()
        self._finished: list[Trial] = []

    def tell(self, trials: Sequence[Trial]) -> None:
        """Learn from more trials."""
        self._finished += [trial for trial in trials if trial.state == "finished"]
        self._finished.sort(key=lambda trial: trial.loss or 0.0)
        self._study.add_trials(_as_optuna(self._space, t, list(t.choices)) for t in trials)

    def propose(self, number: int, size: int, seed: int) -> list[Choices]:
        """The designs of pack `number`, which all have one shape and length."""
        rng = np.random.default_rng(seed)
        self._study.sampler = optuna.samplers.TPESampler(seed=int(rng.integers(2**31)))
        # Mostly one of the best few. A blend gains from variety, so any can have a turn.
        parent = self._finished[int(len(self._finished) * rng.random() ** 3)].choices
        shared = self._vary_pack(parent, rng, new_shape=number % _OLD_SHAPE_EVERY > 0)
        settings = [name for name in parent if name not in OF_PACK]
        pack = []
        for _ in range(size):
            effective = sorted(self._space.in_effect({**parent, **shared}) & set(settings))
            changed = rng.choice(effective, rng.integers(1, len(effective) + 1), replace=False)
            pack.append(self._ask(shared | {n: parent[n] for n in settings if n not in changed}))
        return pack

    def _vary_pack(
        self, parent: Choices, rng: np.random.Generator, *, new_shape: bool
    ) -> dict[str, Any]:
        kept = {name: parent[name] for name in OF_PACK}
        for _ in range(_DRAWS):
            changed = [*rng.choice(_CHANGES_OF_SHAPE, rng.integers(1, 4))] if new_shape else []
            changed += ["epochs"] * (rng.random() < 0.5)
            if not changed:
                break
            # Drawn evenly: a shape is tried too seldom for TPE to learn anything but its first.
            drawn = {str(name): self._any_value(name, rng) for name in changed}
            recipe = self._space.recipe({**parent, **drawn})
            if recipe != self._space.recipe(parent) and self._work(recipe) <= self._most_work:
                return kept | drawn
        return kept

    def _any_value(self, name: str, rng: np.random.Generator) -> Any:
        distribution = self._space.distributions[name]
        assert isinstance(distribution, optuna.distributions.CategoricalDistribution)
        return distribution.choices[rng.integers(len(distribution.choices))]

    def _ask(self, fixed: dict[str, Any]) -> Choices:
        self._study.enqueue_trial(fixed)
        trial = self._study.ask(self._space.distributions)
        # The study hears of results through `tell`, in an order that timing cannot change.
        self._study.tell(trial, state=optuna.trial.TrialState.FAIL)
        return dict(trial.params)


def importances(space: Space, trials: Sequence[Trial]) -> dict[str, float]:
    """How far each choice sets the best trials apart (PED-ANOVA: Watanabe et al., 2023)."""
    if len(trials) < _FEWEST_FOR_IMPORTANCES:
        return {}
    study = _new_study()
    study.add_trials(_as_optuna(space, t, sorted(space.in_effect(t.choices))) for t in trials)
    with warnings.catch_warnings():
        # It warns where every trial ties, as when the target is trivial to predict.
        warnings.simplefilter("ignore")
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.2)
        found = optuna.importance.get_param_importances(study, evaluator=evaluator, normalize=False)
    total = sum(found.values())
    return {name: float(amount / total) for name, amount in found.items() if amount > 0}


def _as_optuna(space: Space, trial: Trial, names: Sequence[str]) -> optuna.trial.FrozenTrial:
    return optuna.trial.create_trial(
        params={name: trial.choices[name] for name in names},
        distributions={name: space.distributions[name] for name in names},
        value=np.finfo(float).max if trial.loss is None else trial.loss,
    )


def _new_study() -> optuna.Study:
    with _quiet():
        return optuna.create_study()


@contextmanager
def _quiet() -> Iterator[None]:
    """Optuna announces each new study. The host's own setting is put back."""
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)
