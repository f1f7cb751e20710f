"""Evidence packs. `export` reads the database; the rest loads without Django, so that `verify` needs only the file."""
