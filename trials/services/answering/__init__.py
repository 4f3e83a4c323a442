"""A reader's trial, from serving it to storing and scoring its answer."""
