"""`python -m trials.core.tasks.revision.generator` prints the illustrative corpus."""

import sys

from trials.core.tasks.revision.files.corpus import write_corpus
from trials.core.tasks.revision.generator.illustrative import generate_illustrative

corpus = generate_illustrative()
sys.stdout.buffer.writelines(write_corpus(corpus.name, corpus.status, corpus.histories))
