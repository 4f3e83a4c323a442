"""Statistics. All but `gates` and `values` load NumPy or SciPy, so only workers and commands import those."""
