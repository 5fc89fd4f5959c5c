"""The catalog is whole, and agrees with the code that uses it."""

import ast
import re
from pathlib import Path
from string import Formatter

import pytest

from jiuwen_bus.errors import UsageError
from jiuwen_bus.events import LeadReleased, decode, encode
from jiuwen_bus.phrases import CATALOG, Voice, phrase, topic
from jiuwen_team.chat.commands import COMMANDS

ROOT = Path(__file__).parents[2]
ENTRIES = {f"{file.stem}.{key}": entry for file in CATALOG.glob("*.toml") for key, entry in topic(file.stem).items()}
SOURCES = [
    file for floor in ("bus", "teammate", "leader", "jiuwen_team") for file in sorted((ROOT / floor).rglob("*.py"))
]
NODES = [(file, node) for file in SOURCES for node in ast.walk(ast.parse(file.read_text("utf-8")))]
CODE = re.compile(
    rf"({'|'.join(file.stem for file in CATALOG.glob('*.toml'))})\.[a-z_0-9]*[a-z0-9]"
)  # not the start of an f-string
FILE_NAME = re.compile(r".*\.(db|toml|js|json|md|css|html|typ|png|pdf|lock|draft)")
NOT_OURS = {"text.parse_math", "text.usetex", "text.color", "text.hinting"}  # settings of matplotlib


def variants(entry):
    return [entry, *(entry[front_end] for front_end in ("cli", "chat") if front_end in entry)]


def fields(template):
    return {name for _, name, _, _ in Formatter().parse(template) if name}


def wanted(code):
    return {name for variant in variants(ENTRIES[code]) for name in fields(variant["en"] + variant["zh"])}


def is_code(node):
    text = node.value if isinstance(node, ast.Constant) else None
    return isinstance(text, str) and CODE.fullmatch(text) and not FILE_NAME.fullmatch(text) and text not in NOT_OURS


def test_every_entry_is_in_both_languages():
    assert [code for code, entry in ENTRIES.items() if set(entry) - {"cli", "chat"} != {"en", "zh"}] == []
    assert [
        code for code, entry in ENTRIES.items() for each in variants(entry) if not (each["en"] and each["zh"])
    ] == []


def test_every_entry_is_used():
    """The page has a test of its own, and some codes are put together from a prefix and a name."""
    texts = {node.value for _, node in NODES if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    prefixes = ("page.", "status.", "names.no_", "chat.help_")
    unused = [code for code in ENTRIES if code not in texts and not code.startswith(prefixes)]
    assert [code for code in unused if code.removeprefix("remedy.") not in texts] == []


def test_every_chat_command_has_its_line_of_help():
    assert {f"chat.help_{name}" for name in COMMANDS} == {code for code in ENTRIES if code.startswith("chat.help_")}


def test_only_the_command_line_is_told_of_options():
    """A whole `jiuwen-team …` command may stand anywhere, since it says where it is typed."""
    texts = [
        (code, re.sub(r"(jiuwen-team|nats-server|llama\.cpp).*", "", variant[language]))
        for code, entry in ENTRIES.items()
        for variant in (entry, entry.get("chat", entry))
        for language in ("en", "zh")
        if not code.startswith(("cli.", "help."))
    ]
    assert [code for code, text in texts if re.search(r"--[a-z{]", text)] == []


def test_every_code_in_the_source_has_an_entry_and_is_given_its_values():
    faults = [f"{file.name}: {node.value}" for file, node in NODES if is_code(node) and node.value not in ENTRIES]
    for file, call in NODES:
        if isinstance(call, ast.Call) and call.args and is_code(call.args[0]) and call.args[0].value in ENTRIES:
            given = {keyword.arg: keyword.value for keyword in call.keywords}
            needed = wanted(call.args[0].value)
            if isinstance(remedy := given.get("remedy"), ast.Constant):
                needed |= wanted(f"remedy.{remedy.value}")
            if None not in given and (lacking := needed - given.keys()):
                faults.append(f"{file.name}: {call.args[0].value} lacks {lacking}")
    assert faults == []


@pytest.mark.parametrize(
    ("voice", "remedy"),
    [
        (Voice(), "The round's budget of 5,000 tokens is spent. To go on, resume with a higher budget."),
        (Voice("en", "cli"), "resume with a higher --tokens."),
        (Voice("en", "chat"), "/resume tokens N."),
        (Voice("zh", "chat"), "预算已用完。如需继续，请提高预算：/resume tokens N。"),
    ],
)
def test_a_stored_cause_is_worded_by_whoever_reads_it(voice, remedy):
    error = UsageError("budget.tokens_spent", remedy="raise_budget", limit="tokens", tokens=5000)
    stored = decode(encode(LeadReleased(cause=phrase("common.text", text=error))))
    assert (error.code, error.remedy) == ("budget.tokens_spent", "raise_budget")
    assert voice.say(stored.cause).endswith(remedy)


def test_values_stay_text():
    assert Voice()("common.text", text="{text.__class__} {0} a|b") == "{text.__class__} {0} a|b"
    assert str(UsageError("A program's own words, with {braces}.")) == "A program's own words, with {braces}."
