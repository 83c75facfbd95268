"""Automations kept as files: reading and writing them, and the client that carries them to and from a server."""
