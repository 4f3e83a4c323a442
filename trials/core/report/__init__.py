"""A study's report and bundle, as pure functions of its record, so that `verify` repeats them with no database."""
