"""The corpora that ship with the package."""

from functools import cache

from trials.core.formats.text import fixture
from trials.core.tasks.revision.corpus import Corpus
from trials.core.tasks.revision.files.corpus import parse_corpus

ILLUSTRATIVE = "illustrative"


@cache
def illustrative_corpus() -> Corpus:
    return parse_corpus(fixture(f"{ILLUSTRATIVE}.corpus.json").read_bytes())


@cache
def illustrative_thread() -> Corpus:
    return parse_corpus(fixture(f"{ILLUSTRATIVE}-thread.corpus.json").read_bytes())
