"""Importing, generating, editing and checking corpora, and uploading packets for them."""
