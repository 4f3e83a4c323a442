"""Model runs, from the freeze to the files. Only `stores` knows one task from another."""
