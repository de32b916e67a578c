"""Scoring the small requests that arrive together in one pass through the networks."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np

from neurotab.base.errors import NeurotabError
from neurotab.interfaces.scoring import Scorer, Surprises
from neurotab.table import BadCells, Parsed

Scores = list[dict[str, Any]]
_Answer = asyncio.Future[tuple[Scores, Surprises]]


class Pool:
    """A pass costs little more for thirty rows than for one, so a busy service shares it.

    Nobody waits for company: the pass runs on the event loop's next turn, with whatever has come.
    A bad request learns its fate in the same turn, so that its sender gets no extra turns.
    """

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._waiting: list[tuple[Sequence[Any], BadCells, _Answer]] = []

    def score(self, records: Sequence[Any], bad_cells: BadCells = "stop") -> _Answer:
        """Each record's score fields, as `Scorer.records` gives them, and what was odd."""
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
                    sound[answer] = self._scorer.parse(records, bad_cells=bad_cells)
        if sound:
            with _failing(sound):
                values = np.concatenate([each.values for each in sound.values()])
                rows = iter(self._scorer.fields(self._scorer.trained.predictor.predict(values)))
                for answer, parsed in sound.items():
                    scores = list(islice(rows, len(parsed.values)))
                    answer.set_result((scores, Surprises(parsed.counts)))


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
