"""Keeping the user's keys out of what tools return, and so out of the log and the prompts."""

import re
from collections.abc import Collection, Mapping
from urllib.parse import quote

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASS(WORD|WD)?|CREDENTIALS?|WEBHOOK(_URL)?|DSN|_PWD|_PAT)(_\d+)?$", re.I)
_URL_PASSWORD = re.compile(r"://[^/@:\s]*:([^/@\s]+)@")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=.:-][\w+/=.:-]{19,}", re.A)
_SHORTEST = 6


class Secrets:
    """Replaces each of the user's secrets by its variable's name in brackets.

    `from_file` holds the values of .env, and `named` the variables that the settings say hold keys.
    """

    def __init__(self, environment: Mapping[str, str], from_file: Mapping[str, str], named: Collection[str]) -> None:
        sure: dict[str, str] = {}
        possible: dict[str, str] = {value: name for name, value in from_file.items()}
        for name, value in ((name, value.strip()) for name, value in [*environment.items(), *from_file.items()]):
            looks_random = value in possible and "://" not in value and _RANDOM.fullmatch(value)
            is_secret = name in named or _SECRET_NAME.search(name) or looks_random
            for secret in [*([value] if is_secret else []), *_URL_PASSWORD.findall(value)]:
                # A password such as `postgres` is a word too, which a result must keep.
                is_word = len(secret) < 12 and (secret.isalpha() or secret.isdecimal())
                (possible if is_word else sure)[secret] = name
        self._sure, self._all = _spellings(sure), _spellings(possible | sure)

    def hide(self, text: str) -> str:
        """Replace what is surely a secret."""
        return _replaced(text, self._sure)

    def hide_in_error(self, text: str) -> str:
        """Replace every value of .env too. In an error, a model needs none of them."""
        return _replaced(text, self._all)


def _spellings(secrets: dict[str, str]) -> list[tuple[str, str]]:
    """Return each secret as it is, in an address and in a repr, with its replacement.

    The longest come first, since one may hold another.
    """
    forms = {
        form: f"[{name}]"
        for secret, name in secrets.items()
        if len(secret) >= _SHORTEST
        for form in (secret, quote(secret, safe="", errors="replace"), repr(secret)[1:-1])
    }
    return sorted(forms.items(), key=lambda item: -len(item[0]))


def _replaced(text: str, secrets: list[tuple[str, str]]) -> str:
    for secret, name in secrets:
        text = text.replace(secret, name)
    return text
