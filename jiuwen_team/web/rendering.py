"""Views as the API gives them: in the reader's words, and with their Markdown as HTML."""

from dataclasses import replace
from functools import lru_cache

from jiuwen_team.basics import Voice
from jiuwen_team.export import html_body
from jiuwen_team.views.models import RoundView, Trail


class Round(RoundView):
    """A round. Its answer is empty until it has ended."""

    answer_html: str


@lru_cache(maxsize=512)
def rendered(markdown: str) -> str:
    """Return HTML in which all of the text stays text."""
    return html_body(markdown, {}, lambda source: None)


def round_for(view: RoundView, voice: Voice) -> Round:
    answer = "" if view.status == "unfinished" else view.answer
    return Round.model_validate(
        dict(view.worded(voice)) | {"answer": answer, "answer_html": answer and rendered(answer)}
    )


def trail_for(trail: Trail, voice: Voice) -> Trail:
    return replace(trail, flagged=voice.say(trail.cause)) if trail.cause else trail
