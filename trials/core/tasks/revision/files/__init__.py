"""Read and write files of corpora, answers and packets."""
