"""Plain words for tasks, scores and verdicts. The terminal and HTML views share them.

Names stand whole here, and each view wraps them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurotab.analysis.explain.adverse import Adverse
from neurotab.analysis.explain.drivers import Drivers
from neurotab.analysis.segments import Segments
from neurotab.base.words import abridged, as_options, count
from neurotab.metrics import Confusion, Evaluation, Score
from neurotab.model.evaluate import Assessment
from neurotab.model.trained import TrainedModel
from neurotab.table import Column, Schema, Target
from neurotab.table.kinds.text import Pushes

# Under this share of the rows, accuracy says little: guessing "no" every time already scores well.
RARE_SHARE = 0.1

SPOILT_TITLE = "Check this before you trust the scores"
WEIGHTS_NOTE = "Each row counts by its weight, so scores, shares and counts are of weight."

SHORT_NAMES = {
    "accuracy": "Accuracy",
    "auc": "AUC",
    "top_tenth_recall": "In top tenth",
    "average_precision": "Avg precision",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "log_loss": "Log loss",
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R²",
    "rmsle": "RMSLE",
}

# A class of up to this many letters, such as `yes` or `false`, says nothing by itself.
_TERSE_LETTERS = 5
_PERCENTAGES = {"accuracy", "precision", "recall", "top_tenth_recall", "auc", "r2"}
_AMOUNTS = {"mae", "rmse"}
_MEANINGS = {
    "accuracy": "Right answers (accuracy)",
    "log_loss": "Log loss (lower is better)",
    "mae": "Average error (MAE)",
    "rmse": "Error, stressing large misses (RMSE)",
    "r2": "Variation explained (R²)",
    "rmsle": "Relative error (RMSLE)",
}
_FOR_TWO = {
    "auc": "Ranks {yes} above {no} (AUC)",
    "top_tenth_recall": "Share of {yes} in the top tenth",
    "average_precision": "Clean ranking (average precision)",
    "precision": "Right when it says {yes} (precision)",
    "recall": "Share of {yes} found (recall)",
    "f1": "Precision and recall in one (F1)",
}
_FOR_MANY = {
    "auc": "Ranks a class above the rest (AUC)",
    "average_precision": "Clean ranking (average precision)",
    "precision": "Right when it names a class (precision)",
    "recall": "Share of a class found (recall)",
    "f1": "Precision and recall in one (F1)",
}
_USUAL = ("accuracy", "auc", "top_tenth_recall", "precision", "recall")
_RANKING_FIRST = ("top_tenth_recall", "average_precision", "auc", "precision", "recall", "accuracy")
AT_A_CUTOFF = ("accuracy", "precision", "recall", "f1")
_FOR_AMOUNTS = ("mae", "rmse", "r2", "rmsle")

_UNNAMED = {
    "The frame": "a data frame",
    "The input": "a list of rows",
    "Standard input": "standard input",
}

# The range of an average error rests on the errors' spread, of which fewer rows say nothing.
_ROWS_FOR_A_RANGE = 5


@dataclass(frozen=True, kw_only=True)
class ScoreLine:
    """One metric, ready to be shown."""

    name: str
    meaning: str
    value: str
    interval: str
    baseline: str


def label(name: str) -> str:
    """A class or a value in quotes, so that `0` or `no` does not read as part of the sentence."""
    return f"'{name}'"


def class_words(target: Target, name: str | None = None) -> str:
    """A class, by default the positive one, with the target's name unless it speaks for itself.

    >>> classes = ("1", "no", "Customer churned")
    >>> [class_words(Target(name="Exited", task="multiclass"), name) for name in classes]
    ['Exited = 1', 'Exited = no', "'Customer churned'"]
    """
    name = target.positive or "" if name is None else name
    alike = target.classes if target.positive else (name,)  # Two classes are named in one way.
    if all(sum(map(str.isalpha, each)) > _TERSE_LETTERS for each in alike):
        return label(name)
    return f"{target.name}{': ' if '=' in target.name else ' = '}{name}"


def amount(value: float, *, digits: int = 4) -> str:
    """A number in the user's units, to about `digits` significant digits."""
    size = abs(value)
    if not size or not 1e-4 <= size < 1e15:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(size)))}f}"


def money(value: float) -> str:
    """A cost or a gain, in whatever currency the costs were given."""
    return amount(value, digits=3)


def percent(share: float) -> str:
    """A share, which rounding never turns into none or all."""
    share = round(share, 10)  # a sum of every row's share may fall that far short of 1
    if 0 < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1:
        return ">99.9%"
    return f"{share:z,.1%}" if abs(share) < 1e4 else f"{100 * share:.2g}%"


def show_metric(name: str, value: float) -> str:
    """A metric's value as people quote it."""
    if name in _PERCENTAGES:
        return percent(value)
    return amount(value) if name in _AMOUNTS else f"{value:z.3f}"


def show_interval(name: str, score: Score) -> str:
    """A score's confidence interval, in the same form."""
    return f"{show_metric(name, score.low)} to {show_metric(name, score.high)}"


def metric_meaning(name: str, target: Target) -> str:
    """What a metric measures, with its usual name in brackets."""
    if name in _MEANINGS or target.positive_index is None:
        return {**_MEANINGS, **_FOR_MANY}.get(name, name)
    yes, no = target.classes[target.positive_index], target.classes[1 - target.positive_index]
    pattern = _FOR_TWO.get(name, name)
    return pattern.format(yes=class_words(target, yes), no=class_words(target, no))


def is_rare(evaluation: Evaluation) -> bool:
    """Whether the positive class is so rare that ranking matters more than accuracy."""
    return evaluation.positive_share is not None and evaluation.positive_share < RARE_SHARE


def leading_metrics(evaluation: Evaluation) -> list[str]:
    """The metrics that a summary shows, the most telling first."""
    order = _RANKING_FIRST if is_rare(evaluation) else _USUAL + _FOR_AMOUNTS
    return [name for name in order if name in evaluation.metrics]


def score_lines(evaluation: Evaluation, target: Target, *, every: bool = True) -> list[ScoreLine]:
    """The leading metrics and, with `every`, the others after them."""
    names = dict.fromkeys([*leading_metrics(evaluation), *(evaluation.metrics if every else ())])
    return [
        ScoreLine(
            name=name,
            meaning=metric_meaning(name, target),
            value=show_metric(name, score.value),
            interval=show_interval(name, score),
            baseline=show_metric(name, score.baseline),
        )
        for name in names
        for score in [evaluation.metrics[name]]
    ]


def score_rows(evaluation: Evaluation, target: Target, *, every: bool = True) -> list[list[str]]:
    """A line of heads, and then each metric beside what guessing scores."""
    lines = score_lines(evaluation, target, every=every)
    rows = ([line.meaning, line.value, line.interval, line.baseline] for line in lines)
    return [["", "Model", "95% range", "Guessing"], *rows]


def task_sentence(model: TrainedModel, scored: Evaluation | None = None) -> str:
    """What is predicted, why that task was chosen, and which class is being looked for.

    The class's share is that of training's rows, unless another table was `scored`.
    """
    target = model.target
    what = {
        "binary": "one of two classes",
        "multiclass": f"one of {len(target.classes):,} classes",
        "regression": "a number",
    }[target.task]
    sentence = f"Predicts {target.name} as {what} ({target.reason})."
    if (positive := target.positive_index) is None:
        return sentence
    share, whole = model.prior[positive], "the weight" if model.provenance.weight else "the rows"
    if scored:
        share = scored.positive_share or 0.0
        whole = "the scored rows" + (", by weight" if scored.is_weighted else "")
    name, part = label(target.classes[positive]), f"{percent(share)} of {whole}"
    return f"{sentence} The positive class, the one looked for, is {name}: {part}."


def constraint_sentences(model: TrainedModel, room: int = 2000) -> list[str]:
    """What `--increasing` and `--decreasing` guarantee. `room` is for each one's columns."""
    target = model.target
    what = "the prediction" if target.positive is None else f"the chance of {class_words(target)}"
    return [
        f"Whatever the rest of a row, {what} never {'falls' if way == 'increasing' else 'rises'} "
        + (f"as any of these rises: {shown}." if len(names) > 1 else f"as {shown} rises.")
        for way, names in model.schema.constraints.items()
        for shown in [abridged(names, room)]
    ]


def verdict(evaluation: Evaluation, target: Target) -> str:
    """How good the model is, in a sentence. It claims nothing that the intervals leave in doubt."""
    sentence = _verdict(evaluation, target)
    if evaluation.is_weighted and sentence.startswith(("It ", "The ")):
        return f"By weight, {sentence[0].lower()}{sentence[1:]}"
    return sentence


def beats_guessing(evaluation: Evaluation) -> bool:
    """Whether these rows leave no doubt that the model is better than guessing."""
    metrics = evaluation.metrics
    if "mae" not in metrics:
        return "auc" in metrics and metrics["auc"].low > 0.5
    error, squared = metrics["mae"], metrics.get("rmse", metrics["mae"])
    explains = "r2" in metrics and metrics["r2"].low > max(metrics["r2"].baseline, 0.0)
    return error.high < error.baseline or squared.high < squared.baseline or explains


def _verdict(evaluation: Evaluation, target: Target) -> str:
    metrics = evaluation.metrics
    if target.task == "regression":
        return _amount_verdict(evaluation) if "mae" in metrics else ""
    if "auc" not in metrics:
        return "These rows are all of one class, so they say little about the model."
    if not beats_guessing(evaluation):
        return "These rows do not show the model to be any better than guessing."
    # Whoever moved the cut-off gave up some right answers on purpose.
    if target.positive and evaluation.cutoff not in (None, 0.5) and "precision" in metrics:
        found, right = metrics["recall"], metrics["precision"]
        if found.value:
            return (
                f"It finds {percent(found.value)} of the cases of {class_words(target)}. Of the "
                f"rows that it picks, {percent(right.value)} are such cases, against "
                f"{percent(right.baseline)} of all rows."
            )
    accuracy = metrics["accuracy"]
    if target.positive and (is_rare(evaluation) or accuracy.low <= accuracy.baseline):
        # A tenth of the rows cannot hold much more than a tenth of so common a class.
        if (evaluation.positive_share or 0.0) > 0.5:
            other = target.classes[1 - (target.positive_index or 0)]
            return (
                f"It ranks a case of {class_words(target)} above one of "
                f"{class_words(target, other)} in {percent(metrics['auc'].value)} of such pairs; "
                f"guessing does so in 50%. To look for the rarer class, train with "
                f"{as_options('positive', [other])}."
            )
        return (
            f"The tenth of the rows that it ranks highest holds "
            f"{percent(metrics['top_tenth_recall'].value)} of all the cases of "
            f"{class_words(target)}; a tenth picked at random holds 10%."
        )
    # Test rows may have another commonest class than the training rows, whose the baseline guesses.
    sizes = np.sum(evaluation.confusion.counts, axis=1) if evaluation.confusion else np.ones(1)
    whose = "the" if math.isclose(accuracy.baseline, sizes.max() / sizes.sum()) else "training's"
    whole = "the total" if evaluation.is_weighted else "rows"
    return (
        f"It is right for {percent(accuracy.value)} of {whole}; always guessing {whose} commonest "
        f"class is right for {percent(accuracy.baseline)}."
    )


def _amount_verdict(evaluation: Evaluation) -> str:
    metrics, error = evaluation.metrics, evaluation.metrics["mae"]
    # The rows' own mean explains none of their variation, and training's may explain less.
    whose = "training's" if "r2" in metrics and metrics["r2"].baseline < -0.01 else "the"
    if not beats_guessing(evaluation):
        return "These rows do not show the model to be any better than guessing the average."
    return (
        f"It is off by {amount(error.value)} on average; always guessing {whose} mean is off by "
        f"{amount(error.baseline)}."
    )


def cutoff_sentence(target: Target, cutoff: float) -> str:
    """From which probability a model of two classes names the positive one."""
    return f"It says {class_words(target)} from a probability of {cutoff:.4g}."


def decision_sentences(model: TrainedModel) -> list[str]:
    """Among which classes the model decides, or from which cut-off and to what end."""
    target = model.target
    if target.task == "multiclass":
        return [f"The classes are {abridged([label(name) for name in target.classes], 600)}."]
    aim = [f"That cut-off was chosen for {model.aim.flags}."] if model.aim else []
    return [cutoff_sentence(target, model.cutoff), *aim] if target.classes else []


def table_name(name: str) -> str:
    """What a table is called, within a sentence. Messages start with `The frame`."""
    return _UNNAMED.get(name, name)


def stamp_sentence(model: TrainedModel) -> str:
    """Which model this is, and when and from what it was made."""
    made = model.provenance
    if made.date is None:
        return f"Model {model.id}. Its file records no date, and no fingerprint of its table."
    day, time = made.date[:10], made.date[11:16]
    table = f"{table_name(made.table)}," if made.table else "a table"
    return (
        f"Model {model.id}, trained on {day} at {time} UTC from {table} with the fingerprint "
        f"{made.fingerprint}." + (f" It replaces {made.replaces}." if made.replaces else "")
    )


def scored_cutoff_sentence(target: Target, cutoff: float) -> str:
    """The cut-off behind some scores, and what guessing does once it has been moved."""
    guessing = " Guessing picks as many rows, at random." if cutoff != 0.5 else ""
    return cutoff_sentence(target, cutoff) + guessing


def moved_cutoff_notes(cutoff: float, scored: Evaluation) -> list[str]:
    """A note, if these scores could not be worked out at the model's very `cutoff`."""
    if scored.cutoff in (None, cutoff):
        return []
    return [
        f"The model's cut-off is {cutoff:.4g}, and these scores are at {scored.cutoff:.4g}, the "
        "nearest that training counted. `neurotab evaluate` measures it at its own."
    ]


def drivers_sentence(drivers: Drivers) -> str:
    """What the ranking of the columns measures, and on which rows."""
    metric = "log loss" if drivers.metric == "log_loss" else SHORT_NAMES[drivers.metric]
    return (
        f"How much the model's error ({metric} {amount(drivers.loss, digits=3)}) rises when one "
        f"column is shuffled. Measured on {count(drivers.rows, 'row')} "
        f"(drawn from {drivers.source})."
    )


def families_sentence(drivers: Drivers) -> str:
    """For a log, whose inputs overlap so much that none may seem to matter. Otherwise empty."""
    rises = [
        f"{amount(each.value, digits=2)} for {each.column}"
        for each in drivers.families
        if each.is_clear
    ]
    if not rises:
        return ""
    return (
        "The inputs of a log stand in for each other, so one alone may seem to matter less than "
        f"it does. Shuffled together, they raise the error by {abridged(rises, 200)}."
    )


def word_lists(pushes: Pushes, target: Target) -> list[tuple[str, tuple[str, ...]]]:
    """A title for each way in which a text's words push, with the words."""
    what = (
        target.name
        if pushes.of_class is None
        else f"the chance of {class_words(target, pushes.of_class)}"
    )
    lists = ((f"Raise {what}", pushes.up), (f"Lower {what}", pushes.down))
    return [(title, words) for title, words in lists if words]


def lesser_drivers(drivers: Drivers, shown: int) -> list[str]:
    """Sentences on the columns that a ranking of the first `shown` clear ones leaves out."""
    groups = {
        "Smaller": [each for each in drivers.importances if each.is_clear][shown:],
        "No clear effect": [each for each in drivers.importances if not each.is_clear],
    }
    sentences = [
        f"{title}: {abridged([each.column for each in chosen], 200)}."
        for title, chosen in groups.items()
        if chosen
    ]
    if drivers.unmeasured:
        rest = count(drivers.unmeasured, "more column")
        sentences.append(f"Not measured: {rest} with less effect on the prediction.")
    return sentences


def further_scores(evaluation: Evaluation) -> list[str]:
    """A sentence for each other way in which the model was tested."""
    return [
        f"On {other.source}: {scores}."
        for other in evaluation.also
        if (scores := _two_scores(other, beside=evaluation))
    ]


def _two_scores(other: Evaluation, *, beside: Evaluation) -> str:
    """The two leading scores of another test that can be compared with those `beside` it."""
    unlike = () if other.cutoff == beside.cutoff else AT_A_CUTOFF
    names = [n for n in leading_metrics(beside) if n in other.metrics and n not in unlike]
    return " and ".join(
        f"{show_metric(name, other.metrics[name].value)} ({SHORT_NAMES[name]})"
        for name in names[:2]
    )


def caution(scored: Assessment) -> str | None:
    """If the model trained on some of these rows: that, and which honest scores hold instead."""
    if scored.overlap is None or (honest := scored.held_out) is None:
        return None
    scores = _two_scores(honest, beside=scored)
    share = scored.overlap.share
    part = "all" if share >= 0.995 else f"about {share:.0%}"
    advice = f" On rows that it had not seen, it scored {scores}: expect that of new rows."
    return f"The model trained on {part} of these rows.{advice if scores else ''}"


def columns_by_kind(schema: Schema) -> dict[str, list[Column]]:
    """The used columns under each kind's title, with the usual kinds first."""
    by_title: dict[str, list[Column]] = {"Numbers": [], "Categories": []}
    for column in schema.used:
        by_title.setdefault(column.title, []).append(column)
    return {title: columns for title, columns in by_title.items() if columns}


def reasons_note(target: Target, bases: Sequence[float], pooled: Sequence[int] = ()) -> str:
    """What the numbers in a row's reasons mean. `bases` has one average for each output."""
    if target.positive_index is not None:
        what = f"the probability of {class_words(target)}"
        base = f"{bases[target.positive_index]:.4g}"
    elif pooled:
        what = f"the probability of {_either(target, pooled)}"
        base = f"{sum(bases[at] for at in pooled):.4g}"
    elif target.classes:
        what = "the predicted class's probability"
        pairs = zip(target.classes, bases, strict=True)
        base = abridged([f"{base:.4g} for {label(name)}" for name, base in pairs], 400)
    else:
        what, base = "the prediction", amount(bases[0], digits=6)
    return f"Each reason says how far one cell moves {what} from a base of {base}."


def adverse_note(target: Target, against: Adverse, *, is_default: bool) -> str:
    """Which outcome the reasons take as the bad one, and how to turn a wrong default round."""
    if (positive := target.positive_index) is not None:
        bad = _either(target, [positive if against.sign > 0 else 1 - positive])
        other = target.classes[1 - positive]
    elif against.classes:
        bad, other = _either(target, against.classes), ""
    else:
        bad, other = f"a {'high' if against.sign > 0 else 'low'} {target.name}", "low"
    note = f"Only what points to {bad} is listed, as counting against a row."
    undo = f" If that is the good outcome, pass {as_options('adverse-outcome', [other])}."
    return note + undo * is_default


def _either(target: Target, classes: Sequence[int]) -> str:
    return " or ".join(label(target.classes[at]) for at in classes)


def commonest_mistakes(confusion: Confusion, most: int) -> list[tuple[str, str, str]]:
    """A class, what it was taken for, and how often."""
    wrong, names = np.array(confusion.counts), confusion.labels
    np.fill_diagonal(wrong, 0)
    places = np.argsort(-wrong, axis=None, kind="stable")[:most]
    return [
        (names[truth], names[said], cell_count(wrong[truth, said].item()))
        for truth, said in zip(*np.unravel_index(places, wrong.shape), strict=True)
        if wrong[truth, said]
    ]


def count_head(scored: Evaluation) -> str:
    """What the cells of a confusion matrix count."""
    return "Weight" if scored.is_weighted else "Rows"


def cell_count(cell: float) -> str:
    """A number of rows, or a sum of weights."""
    return f"{cell:,.0f}" if float(cell).is_integer() else amount(cell, digits=3)


def segment_rows(found: Segments, whole: Assessment) -> list[list[str]]:
    """A line of heads, and then the leading scores of each segment."""
    positive, (first, *others) = whole.target.positive, leading_metrics(whole)
    rows = [["", "Rows", *([f"Share {label(positive)}"] if positive else [])]]
    rows[0] += [SHORT_NAMES[first], "95% range", "Guessing", *map(SHORT_NAMES.__getitem__, others)]
    for segment in found.segments:
        scored = segment.evaluation
        row = [segment.label, f"{scored.rows:,}"]
        row += [percent(scored.positive_share or 0.0)] if positive else []
        if score := scored.metrics.get(first):
            value, baseline = show_metric(first, score.value), show_metric(first, score.baseline)
            is_known = whole.target.classes or scored.rows >= _ROWS_FOR_A_RANGE
            row += [value, show_interval(first, score) if is_known else "too few rows", baseline]
        else:
            row += ["-"] * 3
        row += [
            show_metric(name, scored.metrics[name].value) if name in scored.metrics else "-"
            for name in others
        ]
        rows.append(row)
    return rows
