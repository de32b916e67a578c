"""What a model predicts, and why, for a reader who knows the table and not the field's terms.

The report, the what-if page and the call list share these words. No name is shortened here.
"""

from neurotab.events.outcome import in_days
from neurotab.model.trained import TrainedModel
from neurotab.report.wording import amount, percent


def outcome_words(model: TrainedModel, of_class: str | None = None) -> str:
    """What is predicted, in the target's own name: `Exited = 1`, or `SalePrice` for a number.

    The class is the positive one, unless another is given. Many classes give the name alone. A
    log's outcome has its horizon, as in `no event in the next 90 days`.
    """
    target, log = model.target, model.derivation
    of_class = target.positive if of_class is None else of_class
    if log is None or log.outcome.kind == "label":
        return target.name if of_class is None else f"{target.name} = {of_class}"
    outcome = log.outcome
    happens = of_class is None or of_class == outcome.classes[-1]
    what = {
        "inactive": "no event" if happens else "some event",
        "sum": f"total {outcome.column}",
        "event": f"{'an' if happens else 'no'} event with {outcome.column} = {outcome.value}",
    }[outcome.kind]
    return f"{what} in the next {in_days(log.horizon)}"


def score_words(model: TrainedModel, of_class: str | None = None) -> str:
    """What a row's score is: `chance of Exited = 1`, or `predicted SalePrice`."""
    outcome = outcome_words(model, of_class)
    return f"chance of {outcome}" if model.target.classes else f"predicted {outcome}"


def answer_sentence(model: TrainedModel, score: float, of_class: str | None = None) -> str:
    """One row's score: `The chance of Exited = 1 is 6.6%.`"""
    shown = percent(score) if model.target.classes else amount(score)
    return f"The {score_words(model, of_class)} is {shown}."


def points(change: float) -> str:
    """The size of a change in a probability, in points of per cent.

    >>> [points(change) for change in (-0.089, 0.234, 0.01, 0.0003, 0.0996)]
    ['8.9 points', '23 points', '1.0 points', 'under 0.1 points', '10 points']
    """
    size = 100 * abs(change)
    return f"{size:.{0 if size >= 9.95 else 1}f} points" if size >= 0.05 else "under 0.1 points"


def change_words(change: float, *, is_probability: bool) -> str:
    """A contribution with its sign, to stand beside a bar.

    >>> change_words(-0.089, is_probability=True), change_words(12345.6, is_probability=False)
    ('-8.9 points', '+12,346')
    """
    size = _size(change, is_probability)
    return size if size.startswith("under") or not change else "+-"[change < 0] + size


def reason_words(column: str, value: str, change: float, *, is_probability: bool) -> str:
    """One cell's contribution, from the column's name and the cell as `Column.show` gives it.

    >>> reason_words("Age", "61", 0.23, is_probability=True)
    'Age = 61 raises the chance by 23 points'
    >>> reason_words("Garage", "blank", -5200.0, is_probability=False)
    'Garage = blank lowers the prediction by 5,200'
    """
    way, what = "lowers" if change < 0 else "raises", "chance" if is_probability else "prediction"
    return f"{column} = {value} {way} the {what} by {_size(change, is_probability)}"


def _size(change: float, is_probability: bool) -> str:
    return points(change) if is_probability else amount(abs(change), digits=3)
