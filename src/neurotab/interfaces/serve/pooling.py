"""Scoring the small requests that arrive together in one pass through the networks."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np

from neurotab.base.arrays import Floats
from neurotab.base.errors import NeurotabError
from neurotab.interfaces.scoring import Surprises, check_bad_cells
from neurotab.metrics import decide
from neurotab.model.trained import TrainedModel
from neurotab.table import BadCells, Parsed, RecordParser

Scores = list[dict[str, Any]]
_Answer = asyncio.Future[tuple[Scores, Surprises]]


class Pool:
    """A pass costs little more for thirty rows than for one, so a busy service shares it.

    Nobody waits for company: the pass runs on the event loop's next turn, with whatever has come.
    A bad request learns its fate in the same turn, so that its sender gets no extra turns.
    """

    def __init__(self, trained: TrainedModel) -> None:
        self._trained, self._parser = trained, RecordParser(trained.columns)
        self._names = [f"probability_{name}" for name in trained.target.classes]
        self._waiting: list[tuple[Sequence[Any], BadCells, _Answer]] = []

    def score(self, records: Sequence[Any], bad_cells: BadCells = "stop") -> _Answer:
        """Each record's score fields, as `Scorer.records` gives them, and what was odd."""
        check_bad_cells(bad_cells)
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._run)
        answer: _Answer = loop.create_future()
        self._waiting.append((records, bad_cells, answer))
        return answer

    def _run(self) -> None:
        waiting, self._waiting = self._waiting, []
        sound: dict[_Answer, Parsed] = {}
        for records, bad_cells, answer in waiting:
            if not answer.cancelled():
                # Each by itself, or one client's cells could settle how another's are read.
                with _failing([answer]):
                    sound[answer] = self._parser.parse(records, bad_cells=bad_cells)
        if sound:
            with _failing(sound):
                rows = iter(self._fields(np.concatenate([each.values for each in sound.values()])))
                for answer, parsed in sound.items():
                    scores = list(islice(rows, len(parsed.values)))
                    answer.set_result((scores, Surprises(parsed.counts)))

    def _fields(self, values: Floats) -> Scores:
        target, predicted = self._trained.target, self._trained.predictor.predict(values)
        if not target.classes:
            return [{"prediction": value} for value in predicted[:, 0].tolist()]
        decided = decide(target, predicted, self._trained.cutoff).tolist()
        return [
            {"prediction": target.labels[index], **dict(zip(self._names, row, strict=True))}
            for index, row in zip(decided, predicted.tolist(), strict=True)
        ]


@contextmanager
def _failing(answers: Iterable[_Answer]) -> Iterator[None]:
    """Hand an error to the requests that it concerns."""
    try:
        yield
    except Exception as error:
        if isinstance(error, NeurotabError):
            error.__traceback__ = None  # or its frames would keep every waiting request in memory
        for answer in answers:
            answer.set_exception(error)
