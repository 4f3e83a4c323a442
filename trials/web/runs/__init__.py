"""The pages of model runs."""
