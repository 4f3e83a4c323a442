"""The Decision Revision Bench application. Importing it loads nothing, so `trials.core` needs no Django."""
