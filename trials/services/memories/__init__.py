"""Has outside memories make their packets."""
