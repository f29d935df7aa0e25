# The build writes this module into each zipapp.

BUILD: str
PLATFORM: str
PYTHONS: tuple[str, ...]
LONGEST_NAME: int
RELEASE_KEYS: tuple[str, ...]
