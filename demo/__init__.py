"""`./dev demo`: the real tenant, a real Runtime and the official MCP client, all on loopback."""
