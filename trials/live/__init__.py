"""One live trial, from recall to grade, and the figures of a run. No Django is needed here."""
