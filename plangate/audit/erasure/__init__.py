"""Erasing content for good: by an admin, or by retention.

One transaction removes a family's rows, signs its tombstones, and lists what lies outside the database. `cleanup` then
works through that list, so a crash leaves a family whole, or gone and with its cleanup still to do.
"""
