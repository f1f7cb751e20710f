"""Plangate beside DBOS, LangGraph and bare SQL. Every step of each is committed, with fsync on."""
