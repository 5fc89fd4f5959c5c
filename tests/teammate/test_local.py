"""llama.cpp's real server, with a tiny real model; and the way in which a small model is led, with a scripted one."""

import json
import re

import pytest

from jiuwen_team import ModelSettings, Team, UsageError
from jiuwen_teammate.models.local.server import serve_locally
from jiuwen_teammate.models.messages import (
    ModelResponse,
    Request,
    ToolCall,
    ToolResult,
    ToolSpec,
    UserMessage,
    text_parts,
)
from jiuwen_teammate.models.registry import Models
from parts import read

TINY = "local:HuggingFaceTB/SmolLM2-135M-Instruct"


class Free:
    check = spend = lambda *_: None


@pytest.mark.timeout(400)
async def test_all_three_adapters_talk_to_llama_cpp(monkeypatch):
    _, endpoint = await serve_locally(ModelSettings(id=TINY))
    monkeypatch.setenv("LOCAL_KEY", endpoint.key.get_secret_value())
    shared = {"api_key_env": "LOCAL_KEY", "output_tokens": 12, "extra": {"temperature": 0}}
    known = {
        api: ModelSettings(id="openai:x", base_url=endpoint.url, api=api, **shared) for api in ("chat", "responses")
    }
    known["messages"] = ModelSettings(id="anthropic:x", base_url=endpoint.url.removesuffix("/v1"), **shared)
    known["keyless"] = ModelSettings(id="openai:x", base_url=endpoint.url)
    earlier = [
        UserMessage(text_parts("What time is it?")),
        ModelResponse(calls=[ToolCall.parse(None, "clock", {})]),
        ToolResult(0, text_parts("Noon"), False),
        ModelResponse(text="Noon."),
    ]
    tools = [ToolSpec("clock", "The time.", {"type": "object", "properties": {}})]
    async with Models(known) as models:
        for api in ("chat", "responses", "messages"):
            streamed = []
            request = Request(
                "Be brief.",
                [*earlier, UserMessage(text_parts("What is the capital of France?"))],
                tools,
                on_text=streamed.append,
            )
            reply = await (await models.get(api)).ask(request, Free())
            assert "Paris" in reply.text and "".join(streamed) == reply.text, api
            assert reply.usage.input_tokens > 20 and reply.usage.output_tokens > 0, api
        with pytest.raises(UsageError, match="refused the key"):
            await (await models.get("keyless")).ask(request, Free())


@pytest.mark.parametrize("name", ["missing.gguf", "notes.txt"])
async def test_a_file_that_is_no_model_is_named(tmp_path, name):
    (tmp_path / "notes.txt").write_text("Not a model at all.")
    with pytest.raises(UsageError, match=name):
        await Team(model=f"local:{name}", web=False).run("Go")


async def test_a_small_model_lists_sections_and_only_what_its_passages_bear_out_is_kept(make_team, model, tmp_path):
    (tmp_path / "sea.md").write_text(
        "# Tides\n\nThe moon causes two tides a day.\n\n# Waves\n\nWind causes waves of 3 metres."
    )

    def script(ask):
        fields = ask.body.get("response_format", {}).get("json_schema", {}).get("schema", {}).get("properties", {})
        if "sections" in fields:
            return json.dumps({"title": "The sea", "sections": [{"heading": h} for h in ("Tides", "Waves", "Wind")]})
        if "paragraphs" in fields:
            source = fields["paragraphs"]["items"]["properties"]["source"]["enum"][0]
            text = "The moon causes tides. We are a happy community. Wind causes waves of 9 metres."
            return json.dumps({"paragraphs": [{"source": source, "text": text}]})
        if "add" in fields:
            return json.dumps({"add": [{"kind": "context", "title": "Sea", "text": "It has tides."}]})
        return "We love sailing. The moon causes tides."

    model.script = script
    result = await (team := make_team(model=model.settings(small=True), sources=["sea.md"])).run("Explain the sea")
    report = read(team, result.artifacts[0])
    assert re.search(
        r"## Tides\n\nThe moon causes tides \[1\].\n\n## Waves\n\nWind causes waves of 3 metres \[2\].", report
    )
    assert (result.answer, "community" in report, result.usage.calls) == ("The moon causes tides.", False, 6)


async def test_a_small_model_picks_among_the_sources_headings_and_is_shown_only_prose(make_team, model, tmp_path):
    (folder := tmp_path / "notes").mkdir()
    for name in (names := ["Tides", "Waves", "Salt", "Reefs", "Whales", "Ports"]):
        (folder / f"{name}.md").write_text(f"# {name}\n{name} matter to sailors.\n```\ncode\n```\n| a | b |\n|---|---|")
    outline = {"title": "Sea", "sections": [{"heading": name} for name in names[:3]]}
    section = {"paragraphs": [{"source": "S1", "text": "Nonsense."}]}
    model.script = lambda ask: json.dumps(section if "Your section" in ask.text else outline)
    await (team := make_team(model=model.settings(small=True), sources=[folder])).run("Explain the sea")
    sections = model.requests[0].body["response_format"]["json_schema"]["schema"]["properties"]["sections"]
    assert set(sections["items"]["properties"]["heading"]["enum"]) == set(names)
    assert re.search(r"## Waves\n\nWaves matter to sailors \[\d\].\n\n", read(team, "artifacts/reports/report.md"))
