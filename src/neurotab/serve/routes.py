"""The routes of the service."""

from collections.abc import Awaitable, Callable
from importlib.resources import files
from importlib.resources.abc import Traversable

from fastapi import FastAPI, Request, Response
from starlette.types import ASGIApp

from neurotab.model.trained import TrainedModel
from neurotab.serve import description
from neurotab.serve.guard import Guard
from neurotab.serve.messages import Refusal, json_response
from neurotab.serve.predicting import Predicting
from neurotab.serve.whatif import WhatIf

_MEDIA_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
}


def create_app(trained: TrainedModel, *, token: str | None = None) -> ASGIApp:
    """The service, for any ASGI server. Without a `token`, it answers only to loopback's names."""
    # FastAPI's pages of API docs load their scripts from the internet.
    app = FastAPI(
        title=f"neurotab: {trained.target.name}",
        version=trained.provenance.versions.get("neurotab", "0"),
        docs_url=None,
        redoc_url=None,
        telemetry={"logs": False, "tracing": False},  # these would hold messages and query strings
        exception_handlers={Refusal: _refuse},
    )
    predicting = Predicting(trained)
    about = description.describe(trained)

    async def health() -> Response:
        """Say that the service is up."""
        return json_response({"status": "ok"})

    async def model() -> Response:
        """Give the model's id, its target, its columns with typical values, and its scores."""
        return json_response(about)

    # The handlers take the raw request: the table layer already checks every cell, and pydantic
    # models would cost time and refuse spellings that the command line accepts.
    # The plain route answers, as FastAPI's own layers would slow a small request. Its twin below
    # describes it in the schema.
    app.add_route("/predict", predicting.records, ["POST"], include_in_schema=False)
    app.post("/predict", name="predict", openapi_extra=description.records_operation(about))(
        predicting.records
    )
    app.post("/predict/file", name="predict_file", openapi_extra=description.file_operation(about))(
        predicting.file
    )
    app.get("/health")(health)
    app.get("/model")(model)
    what_if, page_files = WhatIf(trained, about, predicting), _page_files()
    app.add_route("/page/form", what_if.form, ["GET"], include_in_schema=False)
    app.add_route("/page/answer", what_if.answer, ["POST"], include_in_schema=False)
    app.add_route("/page/file", what_if.file, ["POST"], include_in_schema=False)
    for path, file in page_files.items():
        app.add_route(path, _sending(file), ["GET"], include_in_schema=False)
    if token:
        description.require_token(app.openapi(), but="/health")
    return Guard(app, token=token, public=["/health", *page_files])


async def _refuse(_request: Request, refusal: Refusal) -> Response:
    return refusal.response()


def _page_files() -> dict[str, Traversable]:
    """By path. They hold nothing of the model, so a browser may fetch them without the token."""
    return {
        "/" + file.name.removesuffix("index.html"): file
        for file in (files("neurotab.serve") / "page").iterdir()
        if file.name.rpartition(".")[2] in _MEDIA_TYPES
    }


def _sending(file: Traversable) -> Callable[[Request], Awaitable[Response]]:
    content, media_type = file.read_bytes(), _MEDIA_TYPES[file.name.rpartition(".")[2]]

    async def send(_request: Request) -> Response:
        return Response(content, media_type=media_type)

    return send
