"""A retrained model against the old one, in words, for the terminal and the HTML report."""

from neurotab.analysis.compare import loss_words
from neurotab.base.words import count
from neurotab.model.replacement import Replacement
from neurotab.report.comparison import difference_cells
from neurotab.report.sections import Section
from neurotab.report.wording import amount

_TITLES = {
    "better": "The new model is better than the old one",
    "worse": "The new model is not fit to replace the old one",
    "cannot tell": "The new model is not clearly better or worse than the old one",
}


def replacement_sections(found: Replacement) -> list[Section]:
    """What changed, and then the verdict with what it rests on."""
    ids = f"The new model is {found.new_id}, and the old one {found.old_id}."
    changes = [ids, *(change.message for change in found.changes), *found.notes]
    problems = [problem.message for problem in found.problems]
    is_spoilt = any(problem.columns for problem in found.problems)
    # On spoilt rows, which model has the lower loss means nothing.
    evidence = [] if is_spoilt else _comparison(found)
    return [
        Section("What changed", changes),
        Section(_TITLES[found.verdict], [*problems, *evidence], is_alarm=found.is_worse),
    ]


def _comparison(found: Replacement) -> list[str]:
    compared = found.comparison
    if compared is None:
        return ["The old model may have trained on every row, so none is fair to both."]
    if (difference := compared.pairs[0].difference) is None:
        rows = count(compared.fair_rows, "row")
        return [f"Too little is fair to both for a comparison: {rows}.", *compared.notes]
    value, ends, _ = difference_cells(difference)
    sentence = (
        f"On {count(compared.fair_rows, 'row')} that neither learned from, its "
        f"{loss_words(compared.target)} less the old model's is {value} (95% range {ends}). "
        "Below zero is better."
    )
    if 0 < difference.low <= found.allowance:
        sentence += (
            f" An equally good model could be {amount(found.allowance, digits=2)} behind in this "
            "test, by luck in training, or because only one fold's networks predict each row."
        )
    return [sentence, *compared.notes]
