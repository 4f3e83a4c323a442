"""Model runs, from freezing a protocol to reading the results. Only `stores` knows one task from another."""
