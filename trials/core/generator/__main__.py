"""`python -m trials.core.generator` prints the illustrative corpus."""

import sys

from trials.core.files.corpus import write_corpus
from trials.core.generator.illustrative import generate_illustrative

corpus = generate_illustrative()
sys.stdout.buffer.writelines(write_corpus(corpus.name, corpus.status, corpus.histories))
