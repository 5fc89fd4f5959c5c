"""The `[channels]` tables of team.toml."""

from typing import Annotated

from pydantic import Field

from jiuwen_bus.types import Value

Variable = Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")]  # a pasted secret does not pass for a name
Address = Annotated[str, Field(pattern=r"^https?://\S+$")]


class ChannelSettings(Value):
    """Each field that ends in `_env` names the variable of a secret."""

    allow: list[Annotated[str, Field(coerce_numbers_to_str=True)]] = []
    base_url: Address
    file_mb: float = Field(default=20, gt=0)  # for a file that a user sends


class TelegramSettings(ChannelSettings):
    base_url: Address = "https://api.telegram.org"
    token_env: Variable = "TELEGRAM_BOT_TOKEN"


class SlackSettings(ChannelSettings):
    base_url: Address = "https://slack.com/api"
    bot_token_env: Variable = "SLACK_BOT_TOKEN"
    app_token_env: Variable = "SLACK_APP_TOKEN"


class FeishuSettings(ChannelSettings):
    base_url: Address = "https://open.feishu.cn"
    app_id_env: Variable = "FEISHU_APP_ID"
    app_secret_env: Variable = "FEISHU_APP_SECRET"


class Channels(Value):
    """A field's name is also that of the channel's module and of its extra."""

    telegram: TelegramSettings | None = None
    slack: SlackSettings | None = None
    feishu: FeishuSettings | None = None
