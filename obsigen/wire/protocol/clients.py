"""How long a reply each MCP client passes on to its model whole, by the name that it gives itself."""

from obsigen.tools.wording import REPLY_BYTES

# By the start of the name in `clientInfo`, or of the `User-Agent` that a tenant saw.
_REPLY_BYTES = {
    "claude-code": 48_000,  # past 50,000 characters the model gets a file's name in its place
    "gemini-cli": 38_000,  # it cuts at 40,000 characters
    "opencode": 24_000,  # it cuts at 50 KB, but also at 2,000 lines
    "visual studio code": 8_000,  # past 8 KiB the model gets a file's name
    "cline": 8_000,  # it cuts at 8,000 characters
}


def reply_bytes_for(client: object) -> int:
    name = client.casefold() if isinstance(client, str) else ""
    return next((size for start, size in _REPLY_BYTES.items() if name.startswith(start)), REPLY_BYTES)


def name_in(client_info: object) -> object:
    return client_info.get("name") if isinstance(client_info, dict) else None
