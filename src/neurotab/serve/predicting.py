"""The routes that score, and which thread each request gets."""

import asyncio
import mimetypes
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from anyio import CapacityLimiter, from_thread, to_thread
from pydantic_core import from_json
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from neurotab.analysis.extrapolation import check_out_of_range
from neurotab.base.arrays import Floats
from neurotab.base.errors import NeurotabError, OptionError, is_fault
from neurotab.base.threads import Progress, silent
from neurotab.model.rows import read_rows
from neurotab.model.score import Request as Asked
from neurotab.model.score import Scored, Scorer, Surprises, repeatably
from neurotab.model.trained import TrainedModel
from neurotab.report.calls import reason_phrase, write_call_list
from neurotab.serve.isolation import check_in_subprocess
from neurotab.serve.messages import (
    SMALL_BYTES,
    Bodies,
    Readers,
    Refusal,
    flag,
    json_response,
    notes_header,
    read_options,
)
from neurotab.table import (
    BadCells,
    CellError,
    Records,
    Table,
    Upload,
    write_stream,
)
from neurotab.table.io.source import Source

_Answer = asyncio.Future[tuple[Scored[Records], Surprises]]

MAX_JSON_BYTES = 10_000_000
MAX_FILE_BYTES = 50_000_000

# Rows times columns. Their reasons take up to half a minute, during which large requests wait.
MAX_EXPLAINED_CELLS = 100_000
_DOWNLOAD_PIECE_BYTES = 2**18
_FEW_ROWS = 16
_SCORING_OPTIONS: Readers = {
    "explain": int,
    "adverse": flag,
    "adverse_outcome": list,
    "interval": float,
    "scores_only": flag,
    "stamp": flag,
    "bad_cells": str,
    "out_of_range": str,
}
FILE_OPTIONS = _SCORING_OPTIONS | {"name": str, "encoding": str, "sheet": str, "as_of": str}
_KEPT_FORMATS = (".tsv", ".xlsx", ".parquet", ".json", ".jsonl")
_WRITTEN_AS = {".ndjson": ".jsonl"} | dict.fromkeys((".xls", ".xlsb", ".xlsm", ".ods"), ".xlsx")


class Batcher:
    """A pass costs little more for thirty rows than for one, so a busy service shares it.

    Nobody waits for company: the pass runs on the event loop's next turn, with whatever has come.
    A bad request learns its fate in the same turn, so that its sender gets no extra turns.
    """

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._waiting: list[tuple[Sequence[Any], BadCells, _Answer]] = []

    def score(self, records: Sequence[Any], bad_cells: BadCells = "stop") -> _Answer:
        """The records with their predictions, and what was odd about them."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._run)
        answer: _Answer = loop.create_future()
        self._waiting.append((records, bad_cells, answer))
        return answer

    def _run(self) -> None:
        waiting, self._waiting = self._waiting, []
        read: dict[_Answer, tuple[Records, Floats, Surprises]] = {}
        for sent, bad_cells, answer in waiting:
            if not answer.cancelled():
                # Each by itself, or one client's cells could settle how another's are read.
                with _failing([answer]):
                    records, surprises = Records(sent), Surprises()
                    read[answer] = (
                        records,
                        self._scorer.read(records, bad_cells, surprises),
                        surprises,
                    )
        if read:
            with _failing(read):
                every = np.concatenate([values for _, values, _ in read.values()])
                predicted, start = self._scorer.trained.predictor.predict(every), 0
                for answer, (records, values, surprises) in read.items():
                    own = predicted[start : (start := start + len(values))]
                    answer.set_result((Scored(records, values, own), surprises))


@contextmanager
def _failing(answers: Iterable[_Answer]) -> Iterator[None]:
    """Hand an error to the requests that it concerns."""
    try:
        yield
    except BaseException as error:
        if not is_fault(error):
            raise
        if isinstance(error, NeurotabError):
            error.__traceback__ = None  # or its frames would keep every waiting request in memory
        for answer in answers:
            answer.set_exception(error)


def most_rows_explained(trained: TrainedModel) -> int:
    """How many rows of one request can get reasons."""
    return MAX_EXPLAINED_CELLS // len(trained.schema.used)


@dataclass(frozen=True)
class ScoredFile:
    """An open file, which whoever takes it must close."""

    file: BinaryIO
    name: str
    notes: list[str]


class Predicting:
    """A few rows are scored on the event loop, where they cost less than a hop to a thread.

    Their reasons or intervals get a thread, and anything larger waits its turn for another.
    So no small request queues behind a large one, and only one large one is in memory as rows.
    A large one ends early once its client has left.
    """

    def __init__(self, trained: TrainedModel) -> None:
        self._scorer = Scorer(trained)
        self._batcher, self._most_explained = Batcher(self._scorer), most_rows_explained(trained)
        self.light, self.heavy = CapacityLimiter(2), CapacityLimiter(1)
        self.bodies = Bodies()

    async def records(self, request: Request) -> Response:
        """Score one JSON record, or a list of them. The answer has the same shape."""
        asked = Asked(**read_options(request, _SCORING_OPTIONS))
        try:
            body = await self.bodies.read(request, MAX_JSON_BYTES)
            return await self._answer_records(request, body, asked)
        finally:
            self.bodies.release(request)

    async def _answer_records(self, request: Request, body: bytes, asked: Asked) -> Response:
        sent = parse_json(body) if len(body) <= SMALL_BYTES else None
        is_small = sent is not None and len(_as_list(sent)) <= _FEW_ROWS
        if is_small and asked.explain == 0 and asked.interval is None:
            with _refusing(with_row=type(sent) is list):
                check_out_of_range(asked.out_of_range)  # though so few rows never stop
                scored, surprises = await self._batcher.score(_as_list(sent), asked.bad_cells)
                return self._answer(sent, scored, asked, surprises)

        def answer() -> Response:
            progress = silent if is_small else while_connected(request)
            progress("Reading", 0.0)
            whole, surprises = parse_json(body) if sent is None else sent, Surprises()
            with _refusing(with_row=type(whole) is list):
                self._check_rows(len(_as_list(whole)), asked)
                batches = [Records(_as_list(whole))]
                (scored,) = self._scorer.score(batches, asked, surprises, progress=progress)
                return self._answer(whole, scored, asked, surprises)

        return await to_thread.run_sync(answer, limiter=self.light if is_small else self.heavy)

    async def file(self, request: Request) -> Response:
        """Score a file that is sent as the body. It comes back with the scores added."""
        options = read_options(request, FILE_OPTIONS)
        async with self.bodies.holding(request, MAX_FILE_BYTES) as body:
            upload = Upload(options.pop("name", "The file"), body)
            work = partial(self.score_file, upload, options, while_connected(request))
            with _refusing(with_row=True):
                scored = await to_thread.run_sync(work, limiter=self.heavy)
        return Download(scored, notes_header(scored.notes))

    def _answer(
        self, sent: Any, scored: Scored[Records], asked: Asked, surprises: Surprises
    ) -> Response:
        _refuse_nested(scored.rows.rows, [name for _, name in surprises.counts])
        rows = self._scorer.as_records(scored, asked)
        content = rows if type(sent) is list else rows[0]
        return json_response(content, headers=notes_header(surprises.notes))

    def _check_rows(self, rows: int, asked: Asked) -> None:
        if asked.explain > 0 and min(rows, asked.top or rows) > self._most_explained:
            raise Refusal(
                413,
                f"One request can get reasons for {self._most_explained:,} rows. Send fewer at a "
                "time, leave the reasons out, or use `neurotab predict --explain`.",
                "body",
            )

    def score_file(
        self,
        upload: Upload,
        options: Mapping[str, Any],
        progress: Progress,
        join: Table | None = None,
        watch: Callable[[Scored[Table]], None] = lambda _batch: None,
    ) -> ScoredFile:
        """Score a file on a `heavy` thread. With `top`, which only the page has, make a call list.

        `watch` is shown each batch that is written.
        """

        def checked(batches: Iterable[Table]) -> Iterator[Table]:
            rows = 0
            for batch in batches:
                progress("Scoring", batch.progress)
                self._check_rows(rows := rows + len(batch), asked)
                yield batch

        def frames(batches: Iterable[Scored[Table]]) -> Iterator[pl.DataFrame]:
            for batch in batches:
                watch(batch)
                yield scorer.as_frame(batch, asked)

        progress("Reading", 0.0)
        scoring, scorer = dict(options), self._scorer
        reading = {
            key: scoring.pop(key) for key in ("encoding", "sheet", "as_of") if key in options
        }
        asked, trained = Asked(**scoring), scorer.trained
        reading["join"] = join
        reading |= {"bad_cells": asked.bad_cells, "any_history": asked.out_of_range == "score"}
        if trained.derivation is None:  # a log has more rows than will be explained
            upload = replace(upload, check_rows=partial(self._check_rows, asked=asked))
        suffix = Source.of(upload).suffix
        suffix = _WRITTEN_AS.get(suffix, suffix)
        name = "scored" + (suffix if suffix in _KEPT_FORMATS else ".csv")
        surprises = Surprises()
        with ExitStack() as on_failure:
            check_in_subprocess(upload)
            if asked.explain > 0:
                # Too many rows are refused before any time is spent on their reasons.
                for _ in checked(read_rows(trained, upload, **reading)):
                    pass
            batches = checked(read_rows(trained, upload, **reading))
            first = next(batches)
            score = partial(
                scorer.score, chain([first], batches), asked, surprises, repeatably, progress
            )
            # On disk, because a packed file's rows may not fit in memory. It has no name, so the
            # system removes it however the service ends.
            file = on_failure.enter_context(tempfile.TemporaryFile())
            if asked.top is None:
                write_stream(frames(score()), file, name, like=first)
            else:
                (best,) = score(phrase=reason_phrase(trained, asked))
                watch(best)
                write_call_list(trained, best, asked, first, surprises.notes, file)
                name = "calls.xlsx" if trained.target.classes else "ranked.xlsx"
            notes = surprises.notes
            on_failure.pop_all()
        return ScoredFile(file, name, notes)


class Download(StreamingResponse):
    """Sends an open file, and closes it whether or not the client takes it all."""

    def __init__(self, scored: ScoredFile, headers: Mapping[str, str]) -> None:
        file, name = scored.file, scored.name
        about = {
            "Content-Length": str(file.seek(0, os.SEEK_END)),
            "Content-Disposition": f'attachment; filename="{name}"',
        }
        file.seek(0)
        pieces = iter(partial(file.read, _DOWNLOAD_PIECE_BYTES), b"")
        media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
        super().__init__(pieces, headers={**headers, **about}, media_type=media_type)
        self._file = file

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._file:
            await super().__call__(scope, receive, send)


def while_connected(request: Request) -> Progress:
    """A `Progress` for a request's thread, which ends the work if nobody waits for it."""

    def check(_stage: str, _share: float) -> None:
        if from_thread.run(request.is_disconnected):
            raise Refusal(400, "The client has left.", "body")

    return check


def parse_json(body: bytes) -> Any:
    """Read a record or a list."""
    shape = 'Send one record, like {"Age": 40}, or a list of records.'
    try:
        sent = from_json(body, cache_strings="keys")
    except ValueError as error:
        raise Refusal(422, f"The body is not JSON: {error}. {shape}", "body") from None
    if not isinstance(sent, dict | list):
        raise Refusal(422, f"The body is not a record. {shape}", "body")
    return sent


def _as_list(sent: Any) -> list[Any]:
    return sent if type(sent) is list else [sent]


def _refuse_nested(records: Sequence[Mapping[str, Any]], names: Sequence[str]) -> None:
    """A list or an object would otherwise pass for a category that training never had."""
    for name in names:
        for number, record in enumerate(records, 1):
            if isinstance(record.get(name), list | dict):
                where = f"The input, column {name!r}, data row {number}"
                raise CellError(f"{where}: give one value, not a list or an object.", name, number)


@contextmanager
def _refusing(*, with_row: bool) -> Iterator[None]:
    """Turn the user's mistake into a 422 that says where it is."""
    try:
        yield
    except OptionError as error:
        raise Refusal.of(error, "query") from None
    except CellError as error:
        row = [error.row - 1] if with_row and error.row else []
        raise Refusal.of(error, "body", *row, *([error.column] if error.column else [])) from None
    except NeurotabError as error:
        raise Refusal.of(error, "body") from None
