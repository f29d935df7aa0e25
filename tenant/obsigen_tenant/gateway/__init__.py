"""The MCP endpoint through which any agent works on its user's device."""
