"""Django's SQLite backend, fitted to a server."""
