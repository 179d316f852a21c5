"""Why tests did not pass at locking, and the setting that may mend that."""

from msgspec import Struct


class Setting(Struct, frozen=True):
    """One line of ohx.toml."""

    key: str  # in TOML, such as `lend` or `services.db`
    entries: tuple[str, ...] = ()  # the whole of a list, with what the project already sets
    value: str = ""  # in TOML, if it is no list


class Hint(Struct, frozen=True):
    text: str
    setting: Setting | None = None
