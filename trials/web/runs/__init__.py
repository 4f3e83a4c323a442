"""The pages of live model runs."""
