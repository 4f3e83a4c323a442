"""The sealed parts of histories: who may see one, and the record of who has."""
