"""The routes of the service."""

from collections.abc import Awaitable, Callable
from importlib.resources import files

from fastapi import FastAPI, Request, Response
from starlette.types import ASGIApp

from neurotab.model.trained import TrainedModel
from neurotab.serve import description
from neurotab.serve.guard import Guard
from neurotab.serve.messages import Refusal, json_response
from neurotab.serve.predicting import Predicting

# These hold nothing of the model, so a browser may fetch them before it has the token.
_PAGE_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/form.js": ("form.js", "text/javascript"),
    "/answer.js": ("answer.js", "text/javascript"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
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
    for path, (name, media_type) in _PAGE_FILES.items():
        app.get(path, include_in_schema=False)(_page_file(name, media_type))
    if token:
        description.require_token(app.openapi(), but="/health")
    return Guard(app, token=token, public=["/health", *_PAGE_FILES])


async def _refuse(_request: Request, refusal: Refusal) -> Response:
    return refusal.response()


def _page_file(name: str, media_type: str) -> Callable[[], Awaitable[Response]]:
    content = (files("neurotab.serve") / "page" / name).read_bytes()

    async def send() -> Response:
        return Response(content, media_type=media_type)

    return send
