"""Conversations on Feishu, Telegram and Slack."""
