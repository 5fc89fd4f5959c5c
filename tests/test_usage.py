"""What calls are charged, in tokens and dollars, whatever the server reports and however its reply ends."""

import pytest

from jiuwen_team import ModelSettings, UsageError
from jiuwen_teammate.models.catalog import Models

LOOPBACK = "http://127.0.0.1:9/v1"


@pytest.mark.parametrize(
    ("id", "url", "priced"),
    [
        ("openai:gpt-6.2-sol", None, True),
        ("openai:gpt-6.2-sol", LOOPBACK, True),
        ("openai:gpt-6.2-sol", "https://proxy.modal.run/v1", True),
        ("anthropic:claude-sonnet-5-6", LOOPBACK, True),
        ("openai:anthropic/claude-sonnet-5-6", LOOPBACK, True),
        ("openai:deepseek-chat", LOOPBACK, True),
        ("openai:deepseek-v4-pro", "https://api.deepseek.com", True),
        ("openai:llama-3.3-70b-versatile", "https://api.groq.com/openai/v1", True),
        ("openai:models/gemini-2.5-pro", "https://generativelanguage.googleapis.com/v1beta/openai/", True),
        ("openai:maker/unlisted", "https://openrouter.ai/api/v1", True),
        ("local:owner/name", None, True),
        ("openai:unlisted", None, False),
        ("openai:deepseek-r1:8b", LOOPBACK, False),
        ("openai:deepseek-r1", LOOPBACK, False),
        ("openai:deepseek-r1-distill-qwen-7b", LOOPBACK, False),
        ("openai:gpt-oss-20b", LOOPBACK, False),
        ("openai:mistral-nemo", LOOPBACK, False),
        ("openai:claude-3.7-sonnet-reasoning-gemma3-12B", LOOPBACK, False),
        ("openai:gpt-4", "http://127.0.0.1:11434/v1", False),
        ("anthropic:claude-sonnet-5-6", "https://api.deepseek.com/anthropic", False),
    ],
)
def test_a_list_price_applies_only_to_that_model_from_that_provider(id, url, priced):
    models = Models({"m": ModelSettings(id=id, base_url=url)})
    if priced:
        models.check_priced("m")
    else:
        with pytest.raises(UsageError, match=f"dollar limit cannot hold for {id}"):
            models.check_priced("m")


def test_a_fallback_without_a_price_is_named_with_the_way_out():
    first = ModelSettings(id="openai:gpt-6.2-sol", fallback="spare")
    with pytest.raises(UsageError, match=r"openai:x \(a fallback of first\).*price = \{ input.*drop the limit\.$"):
        Models({"first": first, "spare": ModelSettings(id="openai:x")}).check_priced("first")
    spare = ModelSettings(id="openai:x", price={"input": 0, "output": 0})
    Models({"first": first, "spare": spare}).check_priced("first")
