"""The Django project: settings, URLs, and the processes that serve and work."""
