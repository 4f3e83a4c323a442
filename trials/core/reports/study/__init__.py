"""A study's record, estimates and bundle. A revision run stores its answers as a study, so it uses these too."""
