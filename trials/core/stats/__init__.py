"""Statistics. These modules load NumPy and SciPy, so only workers and commands import them."""
