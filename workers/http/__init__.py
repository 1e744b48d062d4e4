"""`rdvi serve`: the HTTP API, and the page."""
