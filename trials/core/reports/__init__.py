"""Reports and bundles, as pure functions, so that `verify` repeats them with no database."""
