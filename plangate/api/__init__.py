"""The HTTP API. It only translates: the rules live in the services."""
