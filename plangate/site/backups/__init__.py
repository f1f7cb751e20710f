"""A backup is one ZIP file: `manifest.json`, `tables/NAME.jsonl` for each table, and `home/…` for each file."""
