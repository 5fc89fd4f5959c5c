"""The web page and the HTTP API. They need the `serve` extra."""
