"""The revision task: keep, change or defer two decisions, and cite the records that prove it."""
