"""Django's PostgreSQL backend, with the settings that Plangate relies on."""
