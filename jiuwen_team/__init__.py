"""Agent teams that survive crashes."""
