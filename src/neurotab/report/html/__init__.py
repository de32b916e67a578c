"""The report: one HTML file with no script, which loads nothing. Import this only to draw one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from neurotab.analysis.compare import Comparison
from neurotab.analysis.drift import Drift
from neurotab.analysis.explain.drivers import ASSOCIATION_NOTE, Drivers
from neurotab.analysis.segments import Segments
from neurotab.base.words import abridged, count, harmless, short
from neurotab.model.evaluate import Assessment
from neurotab.model.public import Censor, public
from neurotab.model.replacement import Replacement
from neurotab.model.trained import TrainedModel
from neurotab.report import events, wording
from neurotab.report.comparison import challenger_sections, comparison_sections
from neurotab.report.fairness import fairness_view
from neurotab.report.html import figures, grids, network
from neurotab.report.html.differences import difference_charts, drift_charts
from neurotab.report.monitoring import drift_sections, monitoring_sections
from neurotab.report.replacement import replacement_sections
from neurotab.report.wording import segment_rows


def report_page(
    model: TrainedModel,
    scored: Assessment | None = None,
    drivers: Drivers | None = None,
    notes: Sequence[str] = (),
    replacement: Replacement | None = None,
) -> str:
    """A whole document. `scored` and `drivers` take the place of what training measured."""
    return _render("page.html", _of_model(model, scored, drivers, notes, replacement))


def model_fragment(model: TrainedModel, replacement: Replacement | None = None) -> str:
    """The report, to stand inside another page. Every style rule is confined to it."""
    return _render("model.html", _of_model(model, None, None, (), replacement))


def evaluation_fragment(scored: Assessment) -> str:
    """Only the scores and their curves, to stand inside another page."""
    return _render("evaluation.html", _of_scores(scored))


def comparison_page(
    found: Comparison,
    models: Sequence[TrainedModel] = (),
    notes: Sequence[str] = (),
    *,
    is_fragment: bool = False,
) -> str:
    """The report of a comparison. `notes` are those on reading the table for these `models`."""
    found = replace(found, by=tuple(each.for_report() for each in found.by))
    stamps = map(wording.stamp_sentence, models) if models else map("Model {}.".format, found.ids)
    context = {
        "body": "findings.html",
        "kicker": "Comparison of models",
        "target": found.target,
        "about": " ".join(map("{}: {}".format, found.models, stamps)),
        "sections": comparison_sections(found),
        "is_alarm": False,
        "notes": [Censor(models[0], found.rows)(note) for note in notes],
        "charts_title": "The differences",
        "charts": difference_charts(found),
    }
    return _render("findings.html" if is_fragment else "page.html", context)


def drift_page(model: TrainedModel, drift: Drift, notes: Sequence[str] = ()) -> str:
    """The report of how new rows differ from the training rows."""
    censor = Censor(model, drift.rows)
    # A message quotes its cells. Its whole numbers are rounded averages and marks, which may stay.
    of_cells = Censor(model, 10**18)
    columns = tuple(replace(c, message=of_cells(c.message)) for c in drift.columns)
    context = {
        "body": "findings.html",
        "kicker": "Drift report",
        "target": model.target,
        "about": wording.stamp_sentence(model),
        "sections": drift_sections(replace(drift, columns=columns), model),
        "is_alarm": drift.is_serious,
        "notes": [censor(note) for note in notes],
        "charts_title": "Then and now",
        "charts": drift_charts(drift, model.target),
    }
    return _render("page.html", context)


def _of_scores(scored: Assessment) -> dict[str, Any]:
    target, caution = scored.target, wording.caution(scored)
    return {
        "target": target,
        "scored": scored,
        "cautions": [caution] if caution else [],
        "monitoring": monitoring_sections(scored),
        "headline": wording.score_lines(scored, target, every=False)[:4],
        "score_charts": figures.score_charts(scored.curves, target) if scored.curves else [],
        "confusion": scored.confusion and grids.confusion_view(scored.confusion),
        "by": [_of_segments(found.for_report(), scored) for found in scored.by],
    }


def _of_segments(found: Segments, scored: Assessment) -> dict[str, Any]:
    curves = found.fairness.curves
    return {
        "column": found.column,
        "rows": segment_rows(found, scored, longest=120),
        "fairness": fairness_view(found, scored.target, scored.cutoff, longest=120),
        "chart": figures.calibration_by_group(curves, scored.target) if len(curves) > 1 else None,
    }


def _of_model(
    model: TrainedModel,
    scored: Assessment | None,
    drivers: Drivers | None,
    notes: Sequence[str],
    replacement: Replacement | None,
) -> dict[str, Any]:
    censor = Censor(model, scored.rows if scored else 0)
    model, scored = public(model), scored and censor.evaluation(scored)
    if scored and scored.hold:
        scored = replace(scored, hold=replace(scored.hold, source=model.evaluation.source))
    drivers, notes = censor.drivers(drivers), [censor(note) for note in notes]
    scores, drivers = _of_scores(scored or Assessment.of(model)), drivers or model.drivers
    effects = drivers.effects if drivers else ()
    parts = sorted(model.predictor.parts, key=lambda part: -part.share)
    grave = [finding.message for finding in model.findings if finding.is_grave]
    return scores | {
        "model": model,
        "replacement": replacement_sections(replacement.reworded(censor)) if replacement else [],
        "is_forced": bool(replacement and replacement.is_worse),
        "cautions": [*grave, *scores["cautions"]],
        "remarks": [f.message for f in model.findings if not f.is_grave],
        "notes": [*notes, *wording.moved_cutoff_notes(model.cutoff, scores["scored"])],
        "drivers": drivers,
        "clear": [each for each in drivers.importances if each.is_clear] if drivers else [],
        "effects": figures.effect_views(effects, model.schema, model.target) if effects else [],
        "challengers": [] if scored else challenger_sections(model),
        "parts": parts,
        "diagram": network.diagram(parts[0].pack),
        "learning_charts": figures.learning_charts(parts[0].pack.history),
    }


def _render(template: str, context: dict[str, Any]) -> str:
    return _templates().get_template(template).render(context)


def _as_text(value: object) -> object:
    """Escaping stops markup, but not the marks that reorder the words around a name."""
    return harmless(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        wording=wording, events=events, count=count, ASSOCIATION_NOTE=ASSOCIATION_NOTE
    )
    templates.filters.update(short=short, abridged=abridged, percent=wording.percent)
    return templates
