"""People, their roles, and the links and tokens that sign them in."""
