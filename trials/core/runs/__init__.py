"""What a live model run is given: its protocol and its recall suite."""
