"""Lists the arms that this bench can use, and builds and stores their packets."""
