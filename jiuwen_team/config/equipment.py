"""The models, members and tools that a team or a swarm is given, from team.toml and from a program."""

import importlib
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from jiuwen_bus.errors import UsageError
from jiuwen_bus.types import MemberProfile, name_key
from jiuwen_leader.roster import member_name_fault
from jiuwen_leader.tool_names import reserved_tool_names
from jiuwen_team.config.members import Mcp, Member, ToolLike, tool
from jiuwen_team.config.options import TeamOptions
from jiuwen_team.config.settings import Settings, ToolSettings, env_file_values
from jiuwen_teammate.agent.toolbox import SHELL, Toolbox, ToolSource
from jiuwen_teammate.models.settings import ModelSettings, resolve
from jiuwen_teammate.text.names import no_such
from jiuwen_teammate.text.redaction import Secrets
from jiuwen_teammate.tools.functions import FunctionTool
from jiuwen_teammate.tools.mcp import McpServer
from jiuwen_teammate.tools.shell import Shell

BUILT_IN = reserved_tool_names()

# Makes a tool of the team of a name. It is passed in, since only the floor above knows how to run a team.
TeamTool = Callable[[str, TeamOptions], FunctionTool]


class Equipment:
    def __init__(
        self,
        settings: Settings,
        model: str | ModelSettings | None,
        members: Sequence[Member],
        tools: Sequence[ToolLike],
        team_tool: TeamTool,
    ) -> None:
        self.settings, self._team_tool = settings, team_tool
        self.models = dict(settings.models)
        self.approvals = {name: table.approval for name, table in settings.tools.items() if table.approval}
        self.tables = {SHELL: ToolSettings()} | {
            name: table
            for name, table in settings.tools.items()
            if name not in BUILT_IN - {SHELL} or table.model_fields_set != {"approval"}
        }
        self.functions: dict[str, FunctionTool] = {}
        self.model = self._model_name(model or settings.model)
        self.grantable = tuple(dict.fromkeys(map(self._tool_name, [*settings.recruit_tools, *tools])))
        self.members: dict[str, Member] = {}
        for member in members:
            if fault := member_name_fault(member.name):
                raise UsageError("settings.bad_member_name", name=member.name, fault=fault)
            if any(name_key(name) == name_key(member.name) for name in self.members):
                raise UsageError("settings.member_twice", name=member.name)
            self.members[member.name] = member
        self.profiles = [self._profile(member) for member in self.members.values()]

    @cached_property
    def secrets(self) -> Secrets:
        named = {self.settings.web.api_key_env, *(model.api_key_env for model in self.models.values())}
        named |= {table.token_env for table in self.tables.values()}
        return Secrets(os.environ, env_file_values(), {name for name in named if name})

    def toolbox(self) -> Toolbox:
        """Return the user's tools. Nothing is started until a member needs it."""
        return Toolbox({name: self.source(name) for name in (*self.tables, *self.functions)})

    def _profile(self, member: Member) -> MemberProfile:
        """Return a profile in which only what was given is set, so that AGENT.md can supply the rest."""
        given: dict[str, Any] = {
            "role": member.role or None,
            "instructions": member.instructions or None,
            "model": self._model_name(member.model),
            "effort": member.effort,
            "swarm": bool(member.swarm) or None,
            "tools": None if member.tools is None else tuple(dict.fromkeys(map(self._tool_name, member.tools))),
        }
        return MemberProfile(name=member.name, **{key: value for key, value in given.items() if value is not None})

    def _model_name(self, model: str | ModelSettings | None) -> str | None:
        if not isinstance(model, ModelSettings):
            if model:
                resolve(model, self.models)
            return model
        name = model.id if self.models.get(model.id, model) == model else f"{model.id} #{len(self.models)}"
        self.models[name] = model
        return name

    def _tool_name(self, given: ToolLike) -> str:
        if isinstance(given, str):
            if given not in (known := [*self.tables, *self.functions]):
                raise UsageError("settings.tool_undefined", cause=no_such("tool", given, known), name=given)
            return given
        if isinstance(given, Mcp):
            if given.name in self.functions or self.tables.setdefault(given.name, given.table) != given.table:
                raise UsageError("settings.mcp_name_taken", name=given.name)
            return given.name
        function = given if isinstance(given, FunctionTool) else tool(given)
        is_server = (table := self.tables.get(function.name)) and (table.command or table.url)
        if function.name in BUILT_IN or is_server or self.functions.setdefault(function.name, function) != function:
            raise UsageError("settings.tool_name_taken", name=function.name)
        return function.name

    def source(self, name: str) -> ToolSource:
        if name in self.functions:
            return self.functions[name]
        table = self.tables[name]
        options: dict[str, Any] = table.model_dump(include={"approval", "repeatable"}, exclude_unset=True)
        options |= {"scopes": frozenset(table.scopes)} if table.scopes else {}
        folder = self.settings.path(".")
        if name == SHELL and not (table.python or table.command or table.url or table.team):
            return Shell(folder, table.seconds, table.memory_mb, table.approval, frozenset(table.scopes))
        if name in BUILT_IN:
            raise UsageError("settings.tool_is_built_in", name=name)
        if table.command or table.url:
            where = table.model_dump(include={"command", "url", "env", "token_env"})
            return McpServer(name, folder, table.seconds, **where, **options)
        if table.python:
            function = self._imported(name, table.python)
            return replace(function if isinstance(function, FunctionTool) else tool(function), name=name, **options)
        if table.team:
            called = self._team_tool(table.team, TeamOptions(model=self.model, config=self.settings))
            return replace(called, name=name, **options)
        raise UsageError("settings.tool_needs_source", name=name)

    def _imported(self, name: str, reference: str) -> Callable[..., Any]:
        module, _, attribute = reference.rpartition(":")
        path = self.settings.path(module)
        folder, module = (path.parent, path.stem) if module.endswith(".py") else (self.settings.path("."), module)
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
        try:
            function: Callable[..., Any] = getattr(importlib.import_module(module), attribute)
        except Exception as error:
            raise UsageError("settings.tool_not_loaded", name=name, reference=reference, cause=error) from error
        return function


def standing_members(settings: Settings) -> list[Member]:
    """Return the members of team.toml, except those whose tasks the swarm does."""
    return [
        Member(
            name,
            table.role or "",
            instructions=table.instructions or "",
            tools=table.tools,
            model=table.model,
            effort=table.effort,
            workspace=table.workspace and settings.path(table.workspace),
        )
        for name, table in settings.members.items()
        if not table.swarm
    ]
