"""What the views say of a model that learned from a log."""

from typing import Any

from neurotab.analysis.periods import Period
from neurotab.events.days import show_day
from neurotab.events.derivation import RECENCY, Derivation
from neurotab.events.outcome import in_days
from neurotab.model.trained import TrainedModel
from neurotab.report.sections import Section
from neurotab.report.wording import label, percent, show_interval, show_metric


def log_sentence(derivation: Derivation) -> str:
    """What a row is."""
    return (
        f"Each row is one {derivation.layout.per} as of a day, with an event in the "
        f"{in_days(derivation.active)} up to it. Its inputs come from events up to that day, in a "
        f"log from {show_day(derivation.first_day)} to {show_day(derivation.last_day)}."
    )


def period_sections(model: TrainedModel) -> list[Section]:
    """The back-tests, if there were any."""
    if not model.periods:
        return []
    rule = (
        f"AUC; the rule ranks by {RECENCY} alone"
        if model.target.classes
        else "RMSE; the rule repeats the period before"
    )
    earlier = " Earlier periods were predicted by smaller models, each from its own past."
    remark = f"Scores are {rule}.{earlier * (len(model.periods) > 1)}"
    return [Section("Period by period", table=period_rows(model), remarks=[remark])]


def period_rows(model: TrainedModel) -> list[list[str]]:
    """A line of heads, and then each period's score beside the rule's and guessing's."""
    positive = model.target.positive
    name = "auc" if positive else "rmse"

    def row(period: Period) -> list[str]:
        own, score, rule = (
            period.model,
            period.model.metrics.get(name),
            period.rule.metrics.get(name),
        )
        return [
            period.as_of,
            f"{own.rows:,}",
            *([percent(own.positive_share or 0.0)] if positive else []),
            show_metric(name, score.value) if score else "-",
            show_interval(name, score) if score else "-",
            show_metric(name, rule.value) if rule else "-",
            show_metric(name, score.baseline) if score else "-",
        ]

    share = [label(positive)] if positive else []
    heads = ["As of", "Subjects", *share, "Model", "95% range", "Rule", "Guessing"]
    return [heads, *map(row, model.periods)]


def log_facts(derivation: Derivation) -> dict[str, Any]:
    """What `--json`, the service and an ONNX file say of the log."""
    return {
        "per": derivation.layout.per,
        "time": derivation.layout.time.name,
        "horizon_days": derivation.horizon,
        "active_days": derivation.active,
        "outcome": derivation.outcome.kind,
        "first_day": show_day(derivation.first_day),
        "last_day": show_day(derivation.last_day),
        "log_columns": list(derivation.layout.names),
        "joined_columns": list(derivation.joined),
        "derived_columns": [each.name for each in derivation.inputs],
        "note": derivation.records_note,
    }
