"""What the page says of its model, and of one filled form."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from neurotab.analysis.explain.reasons import Contributions
from neurotab.analysis.explain.words import marked_words
from neurotab.base.arrays import Floats
from neurotab.base.errors import OptionError
from neurotab.base.words import abridged, count
from neurotab.model.evaluate import Assessment
from neurotab.model.trained import TrainedModel
from neurotab.report.outcome import answer_sentence, change_words, outcome_words, score_words
from neurotab.report.wording import amount, percent, stamp_sentence, verdict
from neurotab.serve.description import Json
from neurotab.serve.whatif.fields import Entry
from neurotab.table.kinds.text import TextColumn

_REASONS, _CLASSES, _LEVEL = 5, 4, 0.9
_AROUND_A_MARK = 40  # characters
_SPOILT = "Training found a fault that may make this score too good. The model's report says which."


def score_title(trained: TrainedModel) -> str:
    """What the model gives, as a heading: `Chance of Exited = 1`."""
    is_choice = trained.target.task == "multiclass"
    words = f"likeliest {outcome_words(trained)}" if is_choice else score_words(trained)
    return words[0].upper() + words[1:]


def introduction(trained: TrainedModel) -> Json:
    """The page's heading, and the lines under it and at its foot."""
    learned = f"Learned from {count(trained.provenance.rows, 'row')}."
    is_spoilt = any(finding.spoils(trained.schema) for finding in trained.findings)
    return {
        "id": trained.id,
        "caution": _SPOILT * is_spoilt,
        "title": score_title(trained),
        "about": f"{learned} {verdict(Assessment.at_cutoff(trained), trained.target)}",
        "stamp": stamp_sentence(trained),
    }


def answer(trained: TrainedModel, entries: Sequence[Entry]) -> Json:
    """The prediction and its reasons, for a form in which no field is wrong."""
    values = np.concatenate([entry.values for entry in entries])[None]
    predicted = trained.predictor.predict(values)
    words = {"binary": _of_two, "multiclass": _of_many, "regression": _of_a_number}
    named = dict(zip(trained.schema.names, entries, strict=True))
    doubts = [name for name, entry in named.items() if entry.level == "unfamiliar"]
    doubt = f"This may be far off. Unlike anything in training: {abridged(doubts, 80)}."
    said = words[trained.target.task](trained, values, predicted) | {"doubt": doubt * bool(doubts)}
    if trained.background is None:
        return said
    texts = {name: [entry.text] for name, entry in named.items()}
    return said | _reasons(trained, trained.contributions(values, texts=texts), entries)


def _of_two(trained: TrainedModel, _values: Floats, predicted: Floats) -> Json:
    positive, cutoff = trained.target.positive_index or 0, min(trained.cutoff, 1.0)
    chance = float(predicted[0, positive])
    is_picked = chance >= trained.cutoff
    side = "reaches" if is_picked else "is below"
    decided = outcome_words(
        trained, trained.target.classes[positive if is_picked else 1 - positive]
    )
    return {
        "sentence": answer_sentence(trained, chance),
        "figure": percent(chance),
        "context": f"That {side} the cut-off of {percent(cutoff)}, so the model predicts "
        f"{decided}. The average is {percent(trained.prior[positive])}.",
        "gauge": {"share": chance, "cutoff": cutoff},
    }


def _of_many(trained: TrainedModel, _values: Floats, predicted: Floats) -> Json:
    chances, names = predicted[0].tolist(), trained.target.classes
    first, *others = np.argsort(-predicted[0], kind="stable").tolist()
    return {
        "sentence": f"The likeliest {outcome_words(trained)} is {names[first]}.",
        "figure": names[first],
        "context": answer_sentence(trained, chances[first], names[first]),
        "classes": [
            {"name": names[at], "figure": percent(chances[at]), "share": chances[at]}
            for at in [first, *others][:_CLASSES]
        ],
    }


def _of_a_number(trained: TrainedModel, values: Floats, predicted: Floats) -> Json:
    number, context = float(predicted[0, 0]), f"The average is {amount(trained.prior[0])}."
    with suppress(OptionError):  # An estimator's model, or one of very few rows, has no intervals.
        found = trained.intervals(values, predicted, _LEVEL)
        span = f"{amount(found.lower[0])} to {amount(found.upper[0])}"
        context = f"For {_LEVEL:.0%} of such rows, expect {span}. {context}"
    sentence = answer_sentence(trained, number)
    return {"sentence": sentence, "figure": amount(number), "context": context}


def _reasons(trained: TrainedModel, shared: Contributions, entries: Sequence[Entry]) -> Json:
    """The strongest reasons, and then any other text, since its writer will look for its words."""
    (row,) = shared.to_dict()["rows"]
    of_class, ordered = row["class"], row["contributions"]
    classes = [] if of_class is None else [trained.target.classes.index(of_class)]
    strong = sum(reason is not None for reason in shared.reasons(_REASONS)[0])
    places = {name: place for place, name in enumerate(trained.schema.names)}
    reasons = []
    for rank, each in enumerate(ordered):
        place, change = places[each["column"]], each["contribution"]
        column, entry = shared.columns[place], entries[place]
        if isinstance(column, TextColumn) and entry.text.strip():
            value: Json = {"words": _excerpt(marked_words(column, entry.text, classes))}
        elif rank < strong:
            is_new = column.categories is not None and entry.values[0] < 0
            value = {"value": entry.text if is_new else each["value"]}
        else:
            continue
        figure = change_words(change, is_probability=bool(classes))
        share = change / (abs(ordered[0]["contribution"]) or 1.0)
        reasons.append({"place": place, "figure": figure, "share": share, **value})
    base = (percent if classes else amount)(row["base"])
    note = f"How far each value moves the {score_words(trained, of_class)} from a base of {base}."
    return {"reasons": reasons, "reasons_note": note}


def _excerpt(stretches: Sequence[tuple[str, int]]) -> list[tuple[str, int]]:
    """Keep the marked stretches, and only the ends of any long one between them."""
    kept = []
    for text, sign in stretches:
        if not sign and len(text) > 3 * _AROUND_A_MARK:
            head, tail = text[:_AROUND_A_MARK], text[-_AROUND_A_MARK:]
            text = f"{head.rsplit(' ', 1)[0]} … {tail.split(' ', 1)[-1]}"
        kept.append((text, sign))
    return kept
