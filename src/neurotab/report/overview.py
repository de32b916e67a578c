"""What a report's first page says: which model and table, how good, and the rest in short."""

from collections.abc import Iterator
from datetime import UTC, date, datetime

from neurotab.analysis.explain.drivers import Drivers
from neurotab.base.words import abridged, count
from neurotab.events.days import show_day
from neurotab.metrics import Evaluation
from neurotab.model.evaluate import Assessment
from neurotab.model.trained import TrainedModel
from neurotab.report import wording
from neurotab.report.comparison import challenger_verdict
from neurotab.report.events import log_sentence
from neurotab.report.fairness import fairness_view
from neurotab.report.monitoring import monitoring_sections
from neurotab.report.outcome import outcome_words
from neurotab.report.sections import Section
from neurotab.report.wording import SHORT_NAMES, label, percent, show_metric
from neurotab.table import Target

Fact = tuple[str, str]  # a name and its value

_TILES, _LEADING_COLUMNS = 4, 3
_AT_A_CHOSEN_CUTOFF = ("recall", "precision", "auc", "top_tenth_recall")


def subject_words(model: TrainedModel) -> str:
    """What a report is about, to follow "Predicting"."""
    log = model.derivation
    return outcome_words(model) + (f", for each {log.layout.per}" if log else "")


def purpose_sentence(model: TrainedModel, scored: Assessment) -> str:
    """What the model gives for a row, and how common the outcome is."""
    target, outcome = model.target, outcome_words(model)
    if target.positive is not None:
        whole = "the tested rows" + ", by weight" * scored.is_weighted
        share = percent(scored.positive_share or 0.0)
        what = f"gives each row's chance of {outcome}. That was the case for {share} of {whole}."
    elif target.classes:
        what = f"says which of {len(target.classes):,} classes of {outcome} each row belongs to."
    else:
        what = f"predicts each row's {outcome}."
    return f"The model {what}" + (f" {log_sentence(model.derivation)}" if model.derivation else "")


def model_facts(model: TrainedModel, file: str = "") -> list[Fact]:
    """Which model this is, and when and from what it was made. `file` is its file's name."""
    made, log = model.provenance, model.derivation
    table = table_words(made.table, made.rows)
    if log:  # Its rows are derived ones, whose count is not the log's.
        name = wording.table_name(made.table or "a log")
        table = f"{name}, {show_day(log.first_day)} to {show_day(log.last_day)}"
    return [
        ("Model", f"{file} (id {model.id})" if file else model.id),
        ("Learned from", table),
        ("Trained", _day_words(made.date[:10]) if made.date else "not recorded"),
    ]


def table_words(name: str | None, rows: int) -> str:
    """A table by its name, if it has one, and its size.

    >>> table_words("customers.csv", 5000), table_words(None, 12)
    ('customers.csv, 5,000 rows', '12 rows')
    """
    return (f"{wording.table_name(name)}, " if name else "") + count(rows, "row")


def dated(facts: list[Fact]) -> list[Fact]:
    """The facts, and then today's date."""
    return [*facts, ("Report written", _day_words(datetime.now(UTC).date().isoformat()))]


def _day_words(text: str) -> str:
    try:
        day = date.fromisoformat(text)
    except ValueError:  # A model's file may hold any text.
        return text
    return f"{day.day} {day:%B %Y}"


def headline_lines(scored: Evaluation, target: Target) -> list[wording.ScoreLine]:
    """The few scores that lead. Whoever moved the cut-off did not do it for accuracy."""
    lines = wording.score_lines(scored, target, every=False)
    if scored.cutoff not in (None, 0.5):
        lines = [line for name in _AT_A_CHOSEN_CUTOFF for line in lines if line.name == name]
    return lines[:_TILES]


def measured_sentence(scored: Evaluation) -> str:
    """Which rows the scores come from, and which question they answer."""
    rows = count(scored.rows, "weighted row" if scored.is_weighted else "row")
    source = f": {wording.table_name(scored.source)}" if scored.source else ""
    return f"Measured on {rows}{source}. {scored.question}".strip()


def in_short(
    model: TrainedModel, scored: Assessment, drivers: Drivers | None, to_look_at: int
) -> Iterator[str]:
    """A sentence on each part of the details that bears on a decision."""
    if scored.hold and not scored.hold.has_fallen:
        yield f"{monitoring_sections(scored)[-1].title}."
    if drivers and (clear := [each.column for each in drivers.importances if each.is_clear]):
        *others, last = map(label, clear[:_LEADING_COLUMNS])
        yield f"It leans most on {', '.join(others)}{' and ' * bool(others)}{last}."
    if leaks := [label(n) for f in model.findings if f.is_mended(model.schema) for n in f.columns]:
        yield f"Left out, for giving the answer away: {abridged(leaks, 160)}."
    yield from wording.constraint_sentences(model, 160)
    if model.challengers and not scored.held_out:
        yield challenger_verdict(model)
    for found in scored.by:
        view = fairness_view(found, scored.target, None)
        yield " ".join([f"Fairness by {found.column}.", view.lead, *view.findings[:1]])
    if to_look_at:
        yield f'The details have {count(to_look_at, "remark")} under "Worth a look".'


def testing_section(model: TrainedModel, scored: Assessment) -> Section:
    """How the rows were kept apart, and each test's leading scores side by side."""
    made = model.provenance
    sentences = [measured_sentence(scored)]
    if made.group and not (model.derivation or scored.held_out):
        sentences.append(f"Rows that share a {label(made.group)} were taken as one subject.")
    if scored.is_weighted:
        sentences.append(wording.WEIGHTS_NOTE)
    if model.drivers and not model.findings:
        sentences.append("Training's checks for leaks, duplicates and other faults found nothing.")
    tests = {scored.source: scored} | {other.source: other for other in scored.also}
    if scored.held_out:
        tests[f"in training: {model.evaluation.source}"] = model.evaluation
    # Other tests were made at training's cut-off.
    names = wording.leading_metrics(scored)
    names = [name for name in names if name not in wording.AT_A_CUTOFF or scored.cutoff is None]

    def cells(test: Evaluation) -> Iterator[str]:
        for name in names[:2]:
            score = test.metrics.get(name)
            yield show_metric(name, score.value) if score else "-"
            yield wording.show_interval(name, score) if score else "-"

    heads = ["Test", "Rows", *(h for name in names[:2] for h in (SHORT_NAMES[name], "95% range"))]
    rows = [
        [wording.table_name(source), f"{test.rows:,}", *cells(test)]
        for source, test in tests.items()
    ]
    table = [heads, *rows] if len(rows) > 1 else []
    return Section("How the score was tested", sentences, table, stressed=1)
