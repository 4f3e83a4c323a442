"""The keyword tracker: an arm for threads that learns names, replies and doubt from the wording of the thread alone."""
