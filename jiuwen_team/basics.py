"""The little that front ends take from the lower floors, other than through the client. None of it touches a team."""

from jiuwen_bus.errors import NotFound, PhrasedError, TeamError, UsageError
from jiuwen_bus.extras import needs_extra
from jiuwen_bus.format import is_newer
from jiuwen_bus.phrases import Language, Phrase, Voice, as_phrase, phrase, sentences, topic
from jiuwen_bus.privacy import ROOT, make_private
from jiuwen_teammate.concurrency import first_of, in_thread
from jiuwen_teammate.text.decoding import decode
from jiuwen_teammate.text.language import is_chinese, language_of
from jiuwen_teammate.text.unicode import fix_surrogates

__all__ = [
    "ROOT",
    "Language",
    "NotFound",
    "Phrase",
    "PhrasedError",
    "TeamError",
    "UsageError",
    "Voice",
    "as_phrase",
    "decode",
    "first_of",
    "fix_surrogates",
    "in_thread",
    "is_chinese",
    "is_newer",
    "language_of",
    "make_private",
    "needs_extra",
    "phrase",
    "sentences",
    "topic",
]
