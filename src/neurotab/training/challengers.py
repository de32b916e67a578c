"""A linear model and boosted trees from scikit-learn, put to the same test as the network.

Each chooses its settings on parts of its own training rows, so no test row reaches it. Import this
only when they are asked for.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, StandardScaler, TargetEncoder
from threadpoolctl import threadpool_limits

from neurotab.analysis.challengers import Challenger, Family
from neurotab.analysis.compare import paired_difference
from neurotab.base.arrays import Bools, Floats, Ints
from neurotab.base.groups import dense
from neurotab.base.process import core_count
from neurotab.base.sampling import random_rows
from neurotab.base.threads import map_on_cores
from neurotab.features.monotone import output_sign
from neurotab.metrics import Evaluation, row_losses
from neurotab.model.trained import TrainedModel
from neurotab.predictor.predictor import HeldOut
from neurotab.table import Target, Variable
from neurotab.training import splits
from neurotab.training.dataset import Dataset
from neurotab.training.headline import Trial
from neurotab.training.options import Options
from neurotab.training.splits import Sample

# Rows times outputs. Below this, one part is too small to choose by, and several fits are cheap.
_SMALL = 20_000
_PARTS_IF_SMALL, _TRIED_IF_SMALL, _PARTS = 5, 3, 10
# Rows by which the linear model's settings are chosen, and a class that keeps all of its own.
_MOST_TO_CHOOSE_BY, _RARE = 30_000, 1000
_PENALTIES = (1000.0, 100.0, 10.0, 1.0, 0.1, 0.01)
_LEAVES = (6, 31)
_MOST_LEVELS = 32  # of a category that trees split as it is; more are target-encoded
_LARGEST = 1e30  # so that no square overflows


def with_challengers(
    model: TrainedModel, trial: Trial, measure: Callable[[HeldOut], Evaluation], options: Options
) -> TrainedModel:
    """Score each challenger on the rows of the headline, and judge it against the network."""
    try:
        return replace(model, challengers=_challenge(trial, measure, options))
    except (ValueError, MemoryError) as error:  # which must not lose the trained network
        note = f"The challengers could not be fitted to this table ({type(error).__name__})."
        notes = (note, *model.provenance.notes)
        return replace(model, provenance=replace(model.provenance, notes=notes))


def _challenge(
    trial: Trial, measure: Callable[[HeldOut], Evaluation], options: Options
) -> tuple[Challenger, ...]:
    dataset = trial.dataset.cautious if options.test is None else trial.dataset
    scored, seed, progress = trial.scored, int(options.seed), options.progress
    tasks = list(_tasks(dataset, scored, is_later=scored is trial.cautious.later, seed=seed))
    families: dict[Family, Callable[[_Task], Floats]] = {"linear": _linear, "trees": _trees}
    done: list[None] = []

    def predict(fit: Callable[[_Task], Floats], task: _Task) -> Floats:
        # The limit holds for this thread. On few rows, more threads only wait for each other.
        threads = 1 if task.is_small else max(core_count() // len(tasks), 1)
        with threadpool_limits(threads, "openmp"):
            predicted = task.in_own_units(fit(task) if task.is_learnable else task.guess())
        done.append(None)
        progress("Challengers", len(done) / len(tasks) / len(families))
        return predicted

    progress("Challengers", 0.0)
    challengers = []
    for name, fit in families.items():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes", UserWarning)
            parts = map_on_cores(partial(predict, fit), tasks)
        predicted = np.empty(scored.predicted.shape)
        for task, part in zip(tasks, parts, strict=True):
            predicted[task.places] = part
        if (floor := dataset.plain_calibration.floor) is not None:
            predicted = np.maximum(predicted, floor)
        difference = paired_difference(
            dataset.target,
            scored.rows.truth,
            predicted,
            scored.predicted,
            weights=scored.rows.weights,
            groups=scored.groups,
        )
        challengers.append(
            Challenger(
                name=name,
                metrics=measure(replace(scored, predicted=predicted)).metrics,
                difference=difference,
                is_sampled=len(dataset.sample.rows) < len(dataset.source),
            )
        )
    return tuple(challengers)


@dataclass(frozen=True, kw_only=True)
class _Task:
    """Rows to learn from, and rows to predict. Inputs are (row, input), and the rest (row,)."""

    target: Target
    inputs: Floats
    levels: Ints  # (input,) how many a category has, and 0 for a number
    signs: Ints  # (input,) which way the output must move with it, or 0
    truth: Floats  # a class, or a number divided by `unit`
    unit: float
    weights: Floats
    groups: Ints
    tested: Floats
    places: Bools  # of `tested`, among the headline's rows
    seed: int
    latest: Bools | None = None  # the last of the rows to learn from, if `tested` come later still

    @property
    def is_learnable(self) -> bool:
        return bool(self.inputs.shape[1] and np.ptp(self.truth) and self.parts)

    @property
    def is_small(self) -> bool:
        return len(self.truth) * max(len(self.target.classes) - 1, 1) < _SMALL

    @cached_property
    def folds(self) -> Ints:
        count = min(_PARTS_IF_SMALL if self.is_small else _PARTS, int(self.groups.max()) + 1)
        return splits.assign_folds(self.truth, self.groups, count, self.seed)

    @cached_property
    def parts(self) -> list[Bools]:
        """Rows to choose settings by."""
        tried = _TRIED_IF_SMALL if self.is_small else 1
        return self.usable([self.folds == fold for fold in range(tried)])

    def usable(self, parts: list[Bools]) -> list[Bools]:
        """Make each part leave the other rows every class, and something to learn."""
        if self.target.classes:
            parts = [part & np.isin(self.truth, self.truth[~part]) for part in parts]
        return [part for part in parts if 0 < part.sum() < len(part) and np.ptp(self.truth[~part])]

    def guess(self) -> Floats:
        if not self.target.classes:
            return np.full((len(self.tested), 1), np.average(self.truth, weights=self.weights))
        shares = np.bincount(self.truth.astype(np.intp), self.weights, len(self.target.classes))
        return np.tile(shares / shares.sum(), (len(self.tested), 1))

    def predict(self, model: Any, inputs: Any) -> Floats:
        if not self.target.classes:
            return np.asarray(model.predict(inputs))[:, None]
        predicted = np.zeros((inputs.shape[0], len(self.target.classes)))
        predicted[:, model.classes_.astype(np.intp)] = model.predict_proba(inputs)
        return predicted

    def loss(self, model: Any, inputs: Any, rows: Ints | Bools) -> float:
        losses = row_losses(self.target.task, self.truth[rows], self.predict(model, inputs[rows]))
        return float(losses @ self.weights[rows])

    def in_own_units(self, predicted: Floats) -> Floats:
        if not self.target.classes:
            # One row far outside the training rows must not decide the whole comparison.
            reach = 2 * np.abs(self.truth).max()
            amounts: Floats = np.clip(predicted, -reach, reach) * self.unit
            return amounts
        # Half a row's worth of doubt, so that a class that these rows lack costs no vast loss.
        doubt = 0.5 / len(self.truth)
        chances: Floats = (1 - doubt) * predicted + doubt / predicted.shape[1]
        return chances


def _tasks(dataset: Dataset, scored: HeldOut, *, is_later: bool, seed: int) -> Iterator[_Task]:
    """Pair the headline's rows with those that the networks behind them learned from."""
    sample, folds = dataset.sample, scored.rows.folds
    task = partial(_task, dataset, scored, seed=seed)
    if is_later and (timeline := dataset.timeline):
        whole = task(
            timeline.as_known_earlier(sample).take(timeline.earlier), np.ones(len(folds), bool)
        )
        times = timeline.times[timeline.earlier]
        yield replace(whole, latest=times >= np.quantile(times, 1 - 1 / _PARTS_IF_SMALL))
    elif dataset.test:
        yield task(sample, np.ones(len(folds), bool))
    else:
        for fold in np.unique(folds).tolist():
            blind = replace(sample, rows=replace(sample.rows, values=sample.rows.blind_to(fold)))
            yield task(blind.take(sample.rows.folds != fold), folds == fold)


def _task(dataset: Dataset, scored: HeldOut, learned: Sample, places: Bools, seed: int) -> _Task:
    rows, target, variables = learned.rows, dataset.target, dataset.schema.variables
    both = np.concatenate([rows.values, scored.rows.values[places]])
    columns = [
        (cells, levels, output_sign(variables[place], target) * is_itself)
        for place in dataset.inputs
        for cells, levels, is_itself in _inputs(variables[place], both[:, place], len(rows))
        if len(np.unique(cells[: len(rows)])) > 1
    ]
    inputs = np.array([cells for cells, _, _ in columns]).reshape(-1, len(both)).T
    unit = 1.0 if target.classes else float(np.abs(rows.truth).mean()) or 1.0
    return _Task(
        target=target,
        inputs=inputs[: len(rows)],
        levels=np.array([levels for _, levels, _ in columns], np.intp),
        signs=np.array([sign for _, _, sign in columns], np.intp),
        truth=rows.truth / unit,
        unit=unit,
        weights=rows.weights / rows.weights.mean(),
        groups=dense(learned.groups),
        tested=inputs[len(rows) :],
        places=places,
        seed=seed,
    )


def _inputs(variable: Variable, cells: Floats, learned: int) -> Iterator[tuple[Floats, int, bool]]:
    """The variable itself and, as the networks get them, a date's month, weekday and hour."""
    if variable.is_code:
        yield np.nan_to_num(cells + 2), len(variable.levels) + 2, True  # a gap, unseen, the levels
        return
    yield np.clip(cells, -_LARGEST, _LARGEST), 0, True
    if variable.is_day and not variable.column.direction:
        days = np.nan_to_num(cells)
        months = np.floor(days).astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
        span = np.fmax.reduce(cells[:learned]) - np.fmin.reduce(cells[:learned])
        for part, levels, period in ((months, 12, 364), (days // 1, 7, 7), (days * 24 // 1, 24, 1)):
            if span >= period:
                yield np.where(np.isnan(cells), levels, part % levels), levels + 1, False


def _linear(task: _Task) -> Floats:
    """Choose the numbers' scale, the penalty and, for amounts, whether effects add or multiply."""
    families: list[Callable[[float, int], Any]] = [lambda penalty, _: Ridge(alpha=penalty)]
    if task.target.classes:
        families = [lambda penalty, _: LogisticRegression(C=1 / penalty, max_iter=300)]
    elif task.truth.min() >= 0:
        families.append(lambda penalty, rows: PoissonRegressor(alpha=penalty / rows, max_iter=300))
    some = np.zeros(len(task.truth), bool)
    some[random_rows(len(some), _MOST_TO_CHOOSE_BY)] = True
    if task.target.classes:
        some |= (np.bincount(task.truth.astype(np.intp)) < _RARE)[task.truth.astype(np.intp)]
    # A slope that suits shuffled rows may overshoot on later ones.
    parts, tried = task.usable([] if task.latest is None else [task.latest]) or task.parts, []
    for by_rank in (False, True) if (task.levels == 0).any() else (False,):
        inputs, tested = _linear_inputs(task, by_rank)
        # Effects that multiply run wild on a skewed number, unless it is ranked.
        for family in families if by_rank or task.levels.all() else families[:1]:
            lowest = np.inf
            for penalty in _PENALTIES:
                fit = partial(_fit_signed, task, family, penalty, inputs)
                loss = sum(task.loss(fit(some & ~part), inputs, part) for part in parts)
                tried.append((np.nan_to_num(loss, nan=np.inf), family, penalty, inputs, tested))
                if loss > lowest:
                    break
                lowest = loss
    _, family, penalty, inputs, tested = min(tried, key=lambda each: each[0])
    return task.predict(
        _fit_signed(task, family, penalty, inputs, np.arange(len(task.truth))), tested
    )


def _linear_inputs(task: _Task, by_rank: bool) -> tuple[Any, Any]:
    """The numbers come first, in order. Then come flags for their gaps, and the categories."""
    numbers, codes = np.flatnonzero(task.levels == 0), np.flatnonzero(task.levels)
    scaler = StandardScaler()
    if by_rank:
        scaler = QuantileTransformer(
            n_quantiles=min(len(task.truth), 200), output_distribution="normal", random_state=0
        )
    gaps = numbers[np.isnan(task.inputs[:, numbers]).any(axis=0)]
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), scaler, StandardScaler()), numbers),
        (MissingIndicator(features="all"), gaps),
        (OneHotEncoder(handle_unknown="ignore"), codes),
    )
    return steps.fit_transform(task.inputs), steps.transform(task.tested)


def _fit_signed(
    task: _Task,
    family: Callable[[float, int], Any],
    penalty: float,
    inputs: Any,
    rows: Ints | Bools,
) -> Any:
    """Fit again without any constrained number whose slope goes the wrong way."""
    signs, kept, inputs = task.signs[task.levels == 0], np.ones(inputs.shape[1]), inputs[rows]
    while True:
        model = family(penalty, inputs.shape[0])
        model.fit(inputs, task.truth[rows], sample_weight=task.weights[rows])
        if not signs.any():
            return model
        model.coef_ *= kept
        slopes = model.coef_.ravel()[: len(signs)] * signs
        if slopes.min() >= 0:
            return model
        kept[slopes.argmin()] = 0
        inputs = inputs * kept if isinstance(inputs, np.ndarray) else inputs.multiply(kept).tocsr()


def _trees(task: _Task) -> Floats:
    """Average the models that each part stops, with the size of tree that the parts favour."""
    inputs, tested, is_category, signs = _tree_inputs(task)
    kind = HistGradientBoostingClassifier if task.target.classes else HistGradientBoostingRegressor

    def fit(leaves: int, part: Bools) -> Any:
        model = kind(
            learning_rate=0.06 if task.is_small else 0.1,
            max_iter=1500,
            max_leaf_nodes=leaves,
            min_samples_leaf=int(np.clip(len(task.truth) // 50, 2, 20)),
            l2_regularization=1.0,
            max_features=0.5,
            categorical_features=is_category,
            monotonic_cst=signs if signs.any() else None,
            early_stopping=True,
            n_iter_no_change=15,
            tol=1e-5 * (1.0 if task.target.classes else float(task.truth.var())),
            random_state=task.seed,
        )
        return model.fit(
            inputs[~part],
            task.truth[~part],
            task.weights[~part],
            X_val=inputs[part],
            y_val=task.truth[part],
            sample_weight_val=task.weights[part],
        )

    first, *others = task.parts
    sizes = {leaves: fit(leaves, first) for leaves in _LEAVES}
    leaves = min(sizes, key=lambda each: task.loss(sizes[each], inputs, first))
    models: Sequence[Any] = [sizes[leaves], *(fit(leaves, part) for part in others)]
    predicted: Floats = np.mean([task.predict(model, tested) for model in models], axis=0)
    return predicted


def _tree_inputs(task: _Task) -> tuple[Floats, Floats, Bools, Ints]:
    """Both sets of rows, which inputs are categories, and each input's sign."""
    many = task.levels > _MOST_LEVELS
    inputs, tested = task.inputs[:, ~many], task.tested[:, ~many]
    if many.any():
        has_many = task.target.classes and len(np.unique(task.truth)) > 2
        kind = "multiclass" if has_many else "continuous"
        folds = [task.folds == fold for fold in np.unique(task.folds)]
        cv = [(np.flatnonzero(~fold), np.flatnonzero(fold)) for fold in folds]
        encoder = TargetEncoder(target_type=kind, cv=cv)
        inputs = np.column_stack([inputs, encoder.fit_transform(task.inputs[:, many], task.truth)])
        tested = np.column_stack([tested, encoder.transform(task.tested[:, many])])
    added = (0, inputs.shape[1] - int((~many).sum()))
    return inputs, tested, np.pad(task.levels[~many] > 0, added), np.pad(task.signs[~many], added)
