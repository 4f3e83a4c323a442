"""A study from design to audit. The study passed in comes from `queries.studies`, so it is the actor's to run."""
