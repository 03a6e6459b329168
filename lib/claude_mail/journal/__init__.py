"""The journal: all that is stored in SQLite, with a module for each record."""
