"""The pages of studies: for the coordinator, the reader and the audit."""
