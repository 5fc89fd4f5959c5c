"""Conversations on Feishu, Telegram and Slack."""

from typing import Any

__all__ = ["run_channels"]


async def run_channels(options: dict[str, Any]) -> None:
    """Serve the channels of `options["config"]` for ever; with none, return. `options` are those of `Team`."""
    # team.toml's schema imports this package, so the rest loads only now.
    from jiuwen_team.channels.channel import serve_channels

    await serve_channels(options)
