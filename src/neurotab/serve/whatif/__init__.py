"""The routes behind the what-if page, whose files are in `serve/page`.

The page parses no value and words no result. It sends the form's texts, and shows what comes back.
These routes change with the page, and so are no part of the documented service.
"""

import json
import os
from contextlib import ExitStack
from functools import cached_property, partial
from typing import Any

from anyio import to_thread
from starlette.requests import Request
from starlette.responses import Response

from neurotab.base.errors import NeurotabError
from neurotab.base.threads import Progress
from neurotab.model.trained import TrainedModel
from neurotab.serve.description import Json
from neurotab.serve.messages import Readers, Refusal, json_response, read_options
from neurotab.serve.predicting import (
    FILE_OPTIONS,
    MAX_FILE_BYTES,
    MAX_JSON_BYTES,
    Download,
    Predicting,
    parse_json,
    while_connected,
)
from neurotab.serve.whatif import files
from neurotab.serve.whatif.answer import answer, introduction
from neurotab.serve.whatif.controls import in_the_pages_terms
from neurotab.serve.whatif.fields import Field, make_fields, ranked
from neurotab.table import CellError, Upload

# A scored file's download ends in this many bytes of JSON, which the page cuts off and shows.
_PREVIEW_HEADER = "Neurotab-Preview-Bytes"
# A log's body starts with this many bytes of its joined table, which has options of its own.
_JOIN_OPTIONS: Readers = {
    "join_bytes": int,
    "join_name": str,
    "join_encoding": str,
    "join_sheet": str,
}


class WhatIf:
    """Shares the threads and the limits of the routes that score."""

    def __init__(self, trained: TrainedModel, about: Json, predicting: Predicting) -> None:
        self._trained, self._about, self._predicting = trained, about, predicting

    @cached_property
    def _fields(self) -> list[Field]:
        """Made for the first visitor, so that the service starts no later."""
        return make_fields(self._trained, self._about["columns"])

    async def form(self, _request: Request) -> Response:
        """Describe the model and its form."""

        def described() -> Json:
            return {
                **introduction(self._trained),
                "fields": [field.describe() for field in self._fields],
                "ranked": ranked(self._trained),
                "files": files.describe(self._trained),
            }

        return json_response(await to_thread.run_sync(described, limiter=self._predicting.light))

    async def answer(self, request: Request) -> Response:
        """Read a list of texts, one for each field, and answer unless one is wrong."""
        self._options(request, {})
        async with self._predicting.bodies.holding(request, MAX_JSON_BYTES) as body:
            content = await to_thread.run_sync(self._answer, body, limiter=self._predicting.light)
        return json_response(content)

    def _answer(self, body: bytes) -> Json:
        texts, fields = parse_json(body), self._fields
        if type(texts) is not list or [*map(type, texts)] != [str] * len(fields):
            raise Refusal(422, "Send a list of texts, with one for each field.", "body")
        entries = [field.read(text) for field, text in zip(fields, texts, strict=True)]
        is_wrong = any(entry.level == "wrong" for entry in entries)
        return {
            "fields": [entry.describe() for entry in entries],
            "answer": None if is_wrong else answer(self._trained, entries),
        }

    async def file(self, request: Request) -> Response:
        """Score a file, and add a preview of the result."""
        options = self._options(request, FILE_OPTIONS | _JOIN_OPTIONS | {"top": str})
        if "top" in options:
            options["top"] = files.rows_to_list(options["top"])
        async with self._predicting.bodies.holding(request, MAX_FILE_BYTES) as body:
            work = partial(self._score_file, body, options, while_connected(request))
            return await to_thread.run_sync(work, limiter=self._predicting.heavy)

    def _score_file(self, body: bytes, options: dict[str, Any], progress: Progress) -> Response:
        of_join = {n.removeprefix("join_"): options.pop(n) for n in _JOIN_OPTIONS if n in options}
        size = of_join.pop("bytes", 0)
        table = Upload(of_join.pop("name", "The table"), body[:size])
        upload = Upload(options.pop("name", "The file"), body[size:])
        preview = files.Preview(self._trained, self._fields, is_list="top" in options)
        with ExitStack() as on_failure:
            try:
                join = files.read_joined(self._trained, table, **of_join) if size else None
                scored = self._predicting.score_file(upload, options, progress, join, preview.add)
            except NeurotabError as error:
                if isinstance(error, CellError) and files.is_joined(self._trained, upload, options):
                    return json_response({"is_joined": True})
                raise Refusal(422, in_the_pages_terms(str(error)), "body") from None
            on_failure.enter_context(scored.file)
            shown = preview.describe() | {"notes": [*map(in_the_pages_terms, scored.notes)]}
            scored.file.seek(0, os.SEEK_END)
            added = scored.file.write(json.dumps(shown | {"name": scored.name}).encode())
            download = Download(scored, {_PREVIEW_HEADER: str(added)})
            on_failure.pop_all()
        return download

    def _options(self, request: Request, known: Readers) -> dict[str, Any]:
        """A page that was opened before a restart may have the form of another model."""
        options = read_options(request, {**known, "model": str})
        if options.pop("model", None) != self._trained.id:
            raise Refusal(409, "The service now has another model.", "query", "model")
        return options
