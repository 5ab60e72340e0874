"""Jobs in one SQLite file: the store that needs no set-up. `database` has the tables."""
