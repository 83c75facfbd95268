"""Making an account's own app from an OpenAPI description. `services` is the way in."""
