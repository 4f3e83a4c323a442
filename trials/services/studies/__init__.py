"""Studies, from design to audit. Callers get a study from `study_queries`, which checks that the actor may run it."""
