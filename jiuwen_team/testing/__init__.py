"""A scripted model for tests: a real HTTP server that speaks all three APIs, and is as strict as their owners."""

from jiuwen_team.testing.script import Answer, Ask, Fault, Message, call, fail, say
from jiuwen_team.testing.server import ScriptedModel

__all__ = ["Answer", "Ask", "Fault", "Message", "ScriptedModel", "call", "fail", "say"]
