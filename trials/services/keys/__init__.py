"""The sealed parts of histories, which hold the keys: who may see one, and the record of who has."""
