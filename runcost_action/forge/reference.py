"""Check a pull request's URL or number before any request is made."""

import re
from dataclasses import dataclass

from runcost_action.errors import SettingError
from runcost_action.forge.config import ForgeConfig
from runcost_action.urls import NUMBER, pull_request_address


@dataclass(frozen=True)
class Reference:
    """A pull request of the configured repository.

    A runner may know its forge by an internal address, so a URL's server is checked when the forge has answered.
    """

    number: int
    url: str


def numbered(number: int, config: ForgeConfig) -> Reference:
    route = "pulls" if config.is_forgejo else "pull"
    return Reference(number, f"{config.server_url}/{config.repository}/{route}/{number}")


def parse_reference(text: str, config: ForgeConfig) -> Reference:
    text = text.strip()
    if match := re.fullmatch(rf"#?({NUMBER})", text):
        return numbered(int(match[1]), config)
    address = pull_request_address(text)
    if address is None:
        # The text is not repeated, because it may hold credentials.
        raise SettingError(
            "The pull request is given as neither a number nor a pull request's plain URL.",
            f"Set `pr` to 12, #12 or {numbered(12, config).url}, with no credentials, query, fragment or further path.",
        )
    if not address.is_in(config.repository):
        raise SettingError(
            f"{text} is a pull request of {address.repository}, not of {config.repository}.",
            f"Set `pr` to a pull request of {config.repository}.",
        )
    return Reference(address.number, text.rstrip("/"))
