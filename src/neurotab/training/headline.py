"""Which models a table needs, which of their tests is the headline, and what question it answers.

Most tables need one model. Subjects that are worth knowing need a second, and columns that nearly
give the target away need one without them.
"""

from dataclasses import dataclass, replace

import numpy as np

from neurotab.analysis.checks.evidence import CLEAR, likeness, ranks
from neurotab.base.words import listed
from neurotab.predictor.predictor import HeldOut, Predictor, Strangers, fingerprints
from neurotab.table import UNSEEN
from neurotab.training.backtest import Fit, Tested, fit_and_test, score
from neurotab.training.dataset import Dataset

_YEAR = 360  # days
_WORTH_KNOWING = 0.03  # of the errors' variance, shared within a subject


@dataclass(frozen=True, kw_only=True)
class Trial:
    """The predictor to save, and every test that was made of it."""

    dataset: Dataset  # that whose columns the predictor takes
    predictor: Predictor
    scored: HeldOut  # the headline
    question: str
    others: tuple[HeldOut, ...]
    cautious: Tested  # on unseen subjects, if there are any. Cut-offs rest on it.
    familiar: Tested | None  # on known subjects
    blind: HeldOut | None  # of a model without the suspect columns


def fit_every_way(dataset: Dataset, fit: Fit, *, has_test_file: bool) -> Trial:
    """Lead with the user's own test file, or else with the most cautious test."""
    strict = dataset.cautious
    cautious = fit_and_test(strict, fit, test_leads=has_test_file and strict is dataset)
    predictor, scored, other = cautious.predictor, cautious.scored, cautious.other
    familiar, second = None, None
    if strict is not dataset and (dataset.test or _subjects_differ(strict, cautious)):
        familiar = fit_and_test(dataset, fit, test_leads=has_test_file)
        predictor, who = _for_both(dataset, familiar, cautious), _subject_phrase(strict)
        which = "later" if familiar.scored is familiar.later else "more"
        second = replace(familiar.scored, source=f"{which} rows of a known {who}")
        if has_test_file and dataset.test:
            second = replace(scored, source=f"rows of an unseen {who}")
            scored = score(predictor, dataset.test, dataset.test_source)
    if other is not None and other is cautious.shuffled:
        whose = f", each of an unseen {_subject_phrase(strict)}" * strict.has_subjects
        other = replace(other, source=f"shuffled rows of the same period{whose}")
    return Trial(
        dataset=dataset if familiar else strict,
        predictor=predictor,
        scored=scored,
        question="" if has_test_file else _question(strict, cautious),
        others=tuple(each for each in (second, other) if each),
        cautious=cautious,
        familiar=familiar,
        blind=_without_suspects(strict, fit, test_leads=has_test_file and familiar is None),
    )


def _subjects_differ(dataset: Dataset, tested: Tested) -> bool:
    """Say whether a subject's rows share their errors, so that knowing the subject would help."""
    target, held_out = dataset.target, tested.shuffled or tested.held_out
    truth, predicted = held_out.rows.truth, held_out.predicted
    if target.classes:
        errors = [
            (truth == label) - predicted[:, label]
            for label in range(1, min(len(target.classes), 10))
        ]
    else:
        errors = [ranks(truth - predicted[:, 0])]
    alike = likeness(held_out.groups, errors)
    # Where only one fold is held out, as in tuning, the same likeness gives less evidence.
    needed = CLEAR * min(1.0, len(truth) / len(dataset.sample.rows)) ** 0.5
    return alike.evidence > needed and alike.correlation > _WORTH_KNOWING


def _for_both(dataset: Dataset, familiar: Tested, cautious: Tested) -> Predictor:
    """Score a known subject's rows with what was learned of it, and all others without."""
    names = [variable.column.name for variable in dataset.schema.variables]
    values, shown = dataset.sample.rows.values, dataset.cautious.schema.names
    variables = dataset.schema.variables
    hashes = [place for place, variable in enumerate(variables) if variable.scale == "hash"]
    telling = [place for place in (*dataset.inputs, *hashes) if variables[place].identifies]
    keys = np.array([place for place in telling if names[place] in dataset.known_by], np.int64)
    # A blank, or a name that was too rare to keep, is nobody in particular.
    codes = values[:, [place for place in keys if variables[place].is_code]]
    is_someone = ~np.isnan(values[:, keys]).all(axis=1) & (
        (codes != UNSEEN).all(axis=1) | (len(keys) > 1)
    )
    known, rows = np.unique(fingerprints(np, values[is_someone], keys), return_counts=True)
    strangers = Strangers(
        predictor=cautious.predictor,
        variables=np.flatnonzero(np.isin(names, shown)),
        keys=keys,
        known=np.append(-1.0, known[rows > 1]),  # never empty
    )
    return replace(familiar.predictor, strangers=strangers)


def _without_suspects(dataset: Dataset, fit: Fit, *, test_leads: bool) -> HeldOut | None:
    """Test a model that is not shown the columns that nearly give the target away."""
    if not 0 < len(dataset.suspects) < len(dataset.schema.used):
        return None
    scored = fit_and_test(
        replace(dataset, hidden=dataset.suspects), fit, test_leads=test_leads
    ).scored
    return replace(scored, source=f"the same rows, but without {listed(dataset.suspects)}")


def _subject_phrase(dataset: Dataset) -> str:
    return repr(dataset.group) if dataset.group else "subject"


def _question(dataset: Dataset, tested: Tested) -> str:
    """Say which rows the headline is about, where they are not simply more of the same."""
    rows, seasons = [], ""
    if (timeline := dataset.timeline) and tested.scored is tested.later:
        rows.append(f"come after the last {timeline.column!r} in training")
        days = {variable.column.name for variable in dataset.schema.variables if variable.is_day}
        if timeline.column in days and np.ptp(timeline.times) < _YEAR:
            seasons = " Training spans under a year, so another season may be harder."
    if dataset.has_subjects:
        rows.append(f"are about a new {_subject_phrase(dataset)}, which training never had")
    if not rows:
        return ""
    return f"These scores say how well it predicts rows that {', and '.join(rows)}.{seasons}"
