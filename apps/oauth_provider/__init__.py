"""The OAuth server through which MCP clients sign in. `server` and `clients` load Authlib, so import them late."""
