"""A channel's secrets: reading them, and keeping them out of logs and messages."""

import logging
import os
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from jiuwen_team.basics import UsageError
from jiuwen_team.config.channels import ChannelSettings


def variables_of(settings: ChannelSettings) -> dict[str, str]:
    return {field.removesuffix("_env"): variable for field, variable in settings if field.endswith("_env")}


def read_secrets(channel: str, settings: ChannelSettings) -> dict[str, str]:
    secrets = {}
    for name, variable in variables_of(settings).items():
        secrets[name] = secret = os.environ.get(variable, "").strip()
        if not secret:
            raise UsageError("channel.needs_variable", channel=channel, variable=variable)
        if not all("!" <= character <= "~" for character in secret):
            raise UsageError("channel.odd_secret", channel=channel, variable=variable)
    return secrets


def redacted(text: str, secrets: Collection[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "[secret]").replace(secret.replace(":", "%3A"), "[secret]")
    return text


@contextmanager
def hidden_from_logs(secrets: Collection[str]) -> Iterator[None]:
    """Hide the secrets from every logger. Telegram's token is part of each address, and HTTP libraries log those."""
    make = logging.getLogRecordFactory()

    def make_redacted(*arguments: Any, **more: Any) -> logging.LogRecord:
        record = make(*arguments, **more)
        try:
            text = record.getMessage()
        except (TypeError, ValueError):  # a malformed call is for the logging module to report
            return record
        if record.exc_info and record.exc_info[1]:
            text += "\n" + "".join(traceback.format_exception(record.exc_info[1]))
        if (clean := redacted(text, secrets)) != text:
            record.msg, record.args, record.exc_info = clean, (), None
        return record

    logging.setLogRecordFactory(make_redacted)
    try:
        yield
    finally:
        logging.setLogRecordFactory(make)
