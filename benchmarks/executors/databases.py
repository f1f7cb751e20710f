"""A contender's database, given as a PostgreSQL URL or the path of a SQLite file."""

import sqlite3
from contextlib import closing

import psycopg


def is_postgres(database):
    return database.startswith("postgresql:")


def connect(database):
    if is_postgres(database):
        return psycopg.connect(database, autocommit=True, prepare_threshold=0)
    connection = sqlite3.connect(database, isolation_level=None, check_same_thread=False)
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")
    return connection


def stored_bytes(database):
    """Tables and indexes."""
    query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    if is_postgres(database):
        query = "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables"
    with closing(connect(database)) as connection:
        return connection.execute(query).fetchone()[0]
