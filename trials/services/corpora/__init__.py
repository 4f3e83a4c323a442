"""Importing, generating, editing and checking corpora, and building their packets."""
