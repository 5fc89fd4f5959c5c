"""Answering a request in its reader's language."""

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse

from jiuwen_team.basics import Language, Voice, as_phrase


def language_asked_for(request: HTTPConnection) -> Language | None:
    """Return the first of our languages in Accept-Language, which browsers put in order of preference."""
    for tag in request.headers.get("accept-language", "").lower().split(","):
        if tag.strip().startswith("zh"):
            return "zh"
        if tag.strip().startswith("en"):
            return "en"
    return None


def error_body(error: object, voice: Voice) -> dict[str, str | None]:
    """Return an error or a phrase as the API gives it: in words, and as a code and a remedy."""
    cause = as_phrase(error)
    return {"detail": voice.say(cause).encode(errors="replace").decode(), "code": cause.code, "remedy": cause.remedy}


def error_response(request: HTTPConnection, error: object, status: int) -> JSONResponse:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse(error_body(error, Voice(language_asked_for(request) or "en")), status, headers)
