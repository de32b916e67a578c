"""The report: one HTML file with no script, which loads nothing. Import this only to draw one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from neurotab.analysis.compare import Comparison
from neurotab.analysis.cutoff import choose_threshold
from neurotab.analysis.drift import Drift
from neurotab.analysis.explain.drivers import ASSOCIATION_NOTE, Drivers
from neurotab.analysis.holding import TRAINING_ROWS
from neurotab.analysis.segments import Segments
from neurotab.base.errors import OptionError
from neurotab.base.words import count
from neurotab.model.evaluate import Assessment
from neurotab.model.public import Censor, public
from neurotab.model.replacement import Replacement
from neurotab.model.trained import TrainedModel
from neurotab.report import design, effects, overview, wording
from neurotab.report.advice import advice_sections
from neurotab.report.comparison import challenger_sections, comparison_sections
from neurotab.report.cutoff import threshold_sections
from neurotab.report.events import period_sections
from neurotab.report.fairness import fairness_view
from neurotab.report.html import figures, grids, network, text
from neurotab.report.html.differences import difference_charts, drift_charts
from neurotab.report.monitoring import drift_sections, monitoring_sections
from neurotab.report.replacement import replacement_sections
from neurotab.report.sections import Section
from neurotab.report.tuning import search_sections
from neurotab.training.tuning.leaderboard import Leaderboard


def report_page(
    model: TrainedModel,
    scored: Assessment | None = None,
    drivers: Drivers | None = None,
    notes: Sequence[str] = (),
    *,
    replacement: Replacement | None = None,
    search: Leaderboard | None = None,
    file: str = "",
    is_fragment: bool = False,
) -> str:
    """A first page for whoever decides, and then the details.

    `scored` and `drivers` take the place of what training measured. `file` is the name of the
    model's file. A fragment stands inside another page, and its styles are confined to it.
    """
    censor = Censor(model, scored.rows if scored else 0)
    model = public(model)
    drivers = censor.drivers(drivers) or model.drivers
    facts = overview.model_facts(model, file)
    if is_new := scored is not None:
        facts.append(("Tested on", wording.table_name(censor(scored.source))))
    scored = _public_scores(scored, model, censor) if scored else Assessment.at_cutoff(model)
    # What went wrong in training's own test does not touch the scores of another table.
    spoiling = [
        each
        for each in model.findings
        if each.spoils(model.schema) and not (is_new and each.kind == "overlap")
    ]
    remarks = [each.message for each in model.findings if each not in spoiling]
    remarks += map(censor, notes)
    scores = _of_scores(scored)
    context = {
        "kicker": "Evaluation report" if is_new else "Model report",
        "outcome": overview.subject_words(model),
        "about": overview.purpose_sentence(model, scored),
        "facts": overview.dated(facts),
        "model": model,
        "replacement": replacement_sections(replacement.reworded(censor)) if replacement else [],
        "cautions": [*(each.message for each in spoiling), *scores["cautions"]],
        "caveats": wording.moved_cutoff_notes(model.cutoff, scored),
        "advice": advice_sections(model, scored),
        "in_short": list(overview.in_short(model, scored, drivers, len(remarks))),
        "remarks": remarks,
        "tests": [overview.testing_section(model, scored), *period_sections(model)[: not is_new]],
        "decisions": [] if is_new else [*_threshold_sections(model), *challenger_sections(model)],
        "search": search_sections(search) if search else [],
    }
    context = scores | context | _of_drivers(drivers, model) | _of_design(model)
    return _render("model.html", context, is_fragment)


def evaluation_fragment(scored: Assessment) -> str:
    """Only the scores and their curves, to stand inside another page."""
    return _render("evaluation.html", _of_scores(scored), is_fragment=True)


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
    facts = [("Models", ", ".join(found.models))]
    facts.append(("Tested on", overview.table_words(found.source, found.rows)))
    context = {
        "kicker": "Comparison of models",
        "outcome": overview.subject_words(models[0]) if models else found.target.name,
        "about": "This says whether one model predicts better than another, on the same rows.",
        "facts": overview.dated(facts),
        "sections": comparison_sections(found),
        "notes": [Censor(models[0], found.rows)(note) for note in notes],
        "charts_title": "The differences",
        "charts": difference_charts(found),
        "stamps": list(map("{}: {}".format, found.models, stamps)),
    }
    return _render("findings.html", context, is_fragment)


def drift_page(model: TrainedModel, drift: Drift, notes: Sequence[str] = (), file: str = "") -> str:
    """The report of how new rows differ from the training rows."""
    censor = Censor(model, drift.rows)
    # A message quotes its cells. Its whole numbers are rounded averages and marks, which may stay.
    of_cells = Censor(model, 10**18)
    columns = tuple(replace(c, message=of_cells(c.message)) for c in drift.columns)
    checked = ("New rows", overview.table_words(drift.source, drift.rows))
    context = {
        "kicker": "Drift report",
        "outcome": overview.subject_words(model),
        "about": "This says whether new rows still look like those that the model learned from.",
        "facts": overview.dated([*overview.model_facts(model, file), checked]),
        "sections": drift_sections(replace(drift, columns=columns), model),
        "notes": [censor(note) for note in notes],
        "charts_title": "Then and now",
        "charts": drift_charts(drift, model.target),
        "stamps": [wording.stamp_sentence(model)],
    }
    return _render("findings.html", context, is_fragment=False)


def _public_scores(scored: Assessment, model: TrainedModel, censor: Censor) -> Assessment:
    return replace(
        censor.evaluation(scored),
        counts=censor.tradeoff(scored.counts),
        hold=scored.hold and replace(scored.hold, source=model.evaluation.source),
        by=tuple(found.for_report() for found in scored.by),
    )


def _of_scores(scored: Assessment) -> dict[str, Any]:
    target, caution = scored.target, wording.caution(scored)
    if scored.source == TRAINING_ROWS:
        caution = "The model trained on all of these rows, so new ones will score worse."
    return {
        "target": target,
        "scored": scored,
        "cautions": [caution] if caution else [],
        "caveats": [],
        "monitoring": monitoring_sections(scored),
        "score_charts": figures.score_charts(scored.curves, target) if scored.curves else [],
        "confusion": scored.confusion and grids.confusion_view(scored.confusion),
        "by": [_of_segments(found.for_report(), scored) for found in scored.by],
    }


def _of_segments(found: Segments, scored: Assessment) -> dict[str, Any]:
    curves = found.fairness.curves
    return {
        "column": found.column,
        "rows": wording.segment_rows(found, scored),
        "fairness": fairness_view(found, scored.target, scored.cutoff),
        "chart": figures.calibration_by_group(curves, scored.target) if len(curves) > 1 else None,
    }


def _threshold_sections(model: TrainedModel) -> list[Section]:
    """What `threshold` printed when it chose the model's cut-off."""
    if not (model.aim and model.tradeoff):
        return []
    try:
        found = choose_threshold(model.tradeoff, model.target.positive or "", **model.aim.to_dict())
    except OptionError:  # A retrained model keeps an aim that is out of its reach.
        return []
    return threshold_sections(found, model) if found.cutoff == model.cutoff else []


def _of_drivers(drivers: Drivers | None, model: TrainedModel) -> dict[str, Any]:
    drawn = drivers.effects if drivers else ()
    return {
        "drivers": drivers,
        "clear": [each for each in drivers.importances if each.is_clear] if drivers else [],
        "effects": figures.effect_views(drawn, model.schema, model.target) if drawn else [],
        "joint": design.joint_sentence(model),
        "omitted_effects": effects.omitted_effects(drivers, model) if drivers else "",
    }


def _of_design(model: TrainedModel) -> dict[str, Any]:
    parts = sorted(model.predictor.parts, key=lambda part: -part.share)
    return {
        "parts": parts,
        "diagram": network.diagram(parts[0].pack),
        "learning_charts": figures.learning_charts(parts[0].pack.history),
        "layers": [design.layers_section(part, is_alone=len(parts) == 1) for part in parts],
        "columns": design.column_groups_section(model.schema),
    }


def _render(body: str, context: dict[str, Any], is_fragment: bool) -> str:
    template = _templates().get_template(body if is_fragment else "page.html")
    return template.render(context, body=body)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        finalize=text.inert,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(
        wording=wording,
        overview=overview,
        design=design,
        count=count,
        least_letters=text.least_letters,
        ASSOCIATION_NOTE=ASSOCIATION_NOTE,
    )
    templates.filters.update(prose=text.prose, percent=wording.percent)
    templates.tests.update(breakable=text.has_long_word)
    return templates
