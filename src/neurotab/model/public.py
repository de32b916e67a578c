"""A model's words, as its file and its reports may have them. `base/privacy.py` has the rule."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from typing import TypeVar

from neurotab.analysis.cutoff import Tradeoff
from neurotab.analysis.explain.drivers import Drivers
from neurotab.base.privacy import without_cells
from neurotab.metrics import Evaluation
from neurotab.model.trained import TrainedModel
from neurotab.table import KINDS, Schema

_Evaluation = TypeVar("_Evaluation", bound=Evaluation)


class Censor:
    """Takes cells and folders out of sentences, and leaves what the model may show anyway."""

    def __init__(self, trained: TrainedModel, rows: int = 0) -> None:
        """`rows` is the size of any other table that the sentences speak of."""
        schema, target = trained.schema, trained.target
        self._schema = schema
        settings = {
            text
            for part in (target, trained.derivation, *schema.columns)
            for text in _settings(part)
        }
        self._allowed = {*settings, *(repr(text)[1:-1] for text in settings), *KINDS}
        self._allowed.update(level for column in schema.used for level in column.listed)
        # A table has more rows than were learned from, if some have no target.
        self._largest_count = 2 * max(rows, trained.provenance.rows)

    def __call__(self, sentence: str) -> str:
        """Return the sentence's public wording."""
        return without_cells(sentence, self._allowed, self._largest_count)

    def evaluation(self, scored: _Evaluation) -> _Evaluation:
        """Return the scores, with the public wording of where they come from."""
        also = tuple(map(self.evaluation, scored.also))
        return replace(
            scored, source=self(scored.source), question=self(scored.question), also=also
        )

    def tradeoff(self, counted: Tradeoff | None) -> Tradeoff | None:
        """Return the counts, with the public wording of where they come from."""
        return counted and replace(counted, source=self(counted.source))

    def drivers(self, drivers: Drivers | None) -> Drivers | None:
        """Return the drivers, less the rare categories whose effects format 1 measured."""
        if drivers is None:
            return None
        effects = []
        for effect in drivers.effects:
            if effect.observed:
                effects.append(effect)
                continue
            own = (column for column in self._schema.used if column.name == effect.column)
            hidden = {level for c in own for level in set(c.categories or ()).difference(c.listed)}
            if kept := [at for at, label in enumerate(effect.labels) if label not in hidden]:
                shown = replace(
                    effect,
                    labels=tuple(effect.labels[at] for at in kept),
                    positions=tuple(effect.positions[at] for at in kept),
                    predicted={k: tuple(y[at] for at in kept) for k, y in effect.predicted.items()},
                )
                effects.append(shown)
        return replace(drivers, source=self(drivers.source), effects=tuple(effects))


def _settings(part: object) -> Iterator[str]:
    """The texts that a column or a target stores, such as its name, its unit and its markers."""
    if isinstance(part, str):
        yield part
    elif isinstance(part, tuple):
        for each in part:
            yield from _settings(each)
    elif is_dataclass(part):
        for field in fields(part):
            if field.name not in ("reason", "levels", "words"):
                yield from _settings(getattr(part, field.name))


def public(trained: TrainedModel) -> TrainedModel:
    """Return the model as it may leave the process that trained it."""
    censor, provenance = Censor(trained), trained.provenance
    columns = (
        replace(c, reason=censor(c.reason)) if c.reason else c for c in trained.schema.columns
    )
    return replace(
        trained,
        schema=Schema(tuple(columns)),
        target=replace(trained.target, reason=censor(trained.target.reason)),
        evaluation=censor.evaluation(trained.evaluation),
        provenance=replace(provenance, notes=tuple(map(censor, provenance.notes))),
        findings=tuple(replace(f, message=censor(f.message)) for f in trained.findings),
        drivers=censor.drivers(trained.drivers),
        tradeoff=censor.tradeoff(trained.tradeoff),
        counts=censor.tradeoff(trained.counts),
    )
