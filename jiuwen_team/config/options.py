"""What a program or a command says about its teams, before team.toml is read."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from jiuwen_bus.privacy import ROOT

if TYPE_CHECKING:  # these take long to import, and commands that only inspect a team need none of them
    from jiuwen_bus.types import Limits
    from jiuwen_team.config.members import Member, ToolLike
    from jiuwen_team.config.settings import Settings
    from jiuwen_teammate.models.settings import ModelSettings

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class TeamOptions:
    """The arguments of `Team`. Each overrules team.toml."""

    model: str | ModelSettings | None = None
    bus: str | None = None
    sources: Sequence[PathLike] = ()
    members: Sequence[Member] = ()
    tools: Sequence[ToolLike] = ()
    web: bool | None = None
    limits: Limits | Mapping[str, float] | None = None
    temporary: bool = False
    config: PathLike | Settings | None = None
    root: Path = field(default_factory=lambda: Path(ROOT).absolute())

    @cached_property
    def settings(self) -> Settings:
        """The settings. Reading them also loads `.env`, which may hold the bus's credentials."""
        from jiuwen_team.config.settings import Settings, load_settings

        return (
            self.config
            if isinstance(self.config, Settings)
            else load_settings(Path(self.config) if self.config else None)
        )

    @property
    def bus_url(self) -> str | None:
        """The bus that the options or the settings name."""
        configured = self.settings.bus  # in any case, for the credentials
        return self.bus or configured

    def loaded(self) -> TeamOptions:
        """Return options that hold the settings as they are now, so that their copies do not read the file again."""
        return replace(self, config=self.settings)
