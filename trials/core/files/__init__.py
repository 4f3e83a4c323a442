"""The file formats that the bench reads and writes."""
