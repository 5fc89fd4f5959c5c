"""The routes put together: the API, its description and the page's files."""

import json
from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer

from jiuwen_team.basics import NotFound, TeamError, UsageError, phrase, topic
from jiuwen_team.export import stylesheet
from jiuwen_team.web import api_contents, api_rounds
from jiuwen_team.web.language import error_response
from jiuwen_team.web.security import Refusal
from jiuwen_team.web.state import Site

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def build_app(site: Site) -> FastAPI:
    app = FastAPI(
        title="Jiuwen Team",
        version=version("jiuwen-team"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # these two load their scripts from other sites
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.site = site
    for router in (api_rounds.router, api_contents.router):
        # SecurityMiddleware checks the token. This only puts it into the description.
        app.include_router(router, prefix="/api", dependencies=[Depends(HTTPBearer(auto_error=False))])
    for kind in (TeamError, Refusal, OSError, RequestValidationError):
        app.add_exception_handler(kind, _explain)

    # From memory: reading a file would wait for a thread, and running teams' watchers may hold them all.
    page = {path.name: path.read_bytes() for path in (Path(__file__).parent / "page").iterdir() if path.is_file()}
    page["report.css"] = stylesheet().encode()
    page["catalog.js"] = f"export const CATALOG = {json.dumps(topic('page'))};".encode()

    @app.get("/page/{name}", include_in_schema=False)
    async def page_file(name: str) -> Response:
        if name not in page:
            raise HTTPException(404)
        return Response(page[name], media_type=_TYPES.get(Path(name).suffix))

    @app.get("/", include_in_schema=False)
    async def index() -> Response:
        return await page_file("index.html")

    return app


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}." for fault in error.errors())
        return error_response(request, phrase("web.bad_request", faults=list(faults)), 422)
    if isinstance(error, Refusal):
        return error_response(request, error, error.status_code)
    return error_response(
        request, error, 404 if isinstance(error, NotFound) else 400 if isinstance(error, UsageError) else 503
    )
