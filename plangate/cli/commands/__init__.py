"""One module for each group of commands. Each has `register(app)`, and imports what is slow only when run."""
