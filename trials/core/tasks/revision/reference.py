"""The reference corpora: threads from public seeds, so that anyone's results on them can be compared."""

import os
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from trials.core.errors import InputError
from trials.core.tasks.revision.corpus import Corpus
from trials.core.tasks.revision.files import corpus as files
from trials.core.tasks.revision.instructions import PUBLIC_KEYS


class Reference(NamedTuple):
    families: int
    messages: int
    # The corpus's content hash. A name always stands for the same content, so a new generator needs new names.
    digest: str


REFERENCES = {
    "threads-s": Reference(12, 500, "ce15b60d9e71a2f4ab68ec515c3de79666bd797a728a57a23071d5c6b8a532ee"),
    "threads-m": Reference(40, 2000, "094599fead81e84fe2ec4e36ec765910276b952328250561d2d052cb2e597d11"),
    "threads-l": Reference(20, 10_000, "544566f53e7ab7f19796f7b266700593134041c63b1139d5757f6c45cff36a78"),
}


@lru_cache(maxsize=1)
def reference_corpus(name: str) -> Corpus:
    """Generate a reference corpus, whose seed is its name, and check it against its digest."""
    from trials.core.tasks.revision.generator.evaluation import generate_corpus  # It stays out of start-up.

    families, messages, digest = REFERENCES[name]
    corpus = replace(generate_corpus(name, families, messages, name, style="thread"), status=PUBLIC_KEYS)
    if corpus.content_hash() != digest:
        raise InputError(f"{name} came out with other content than its recorded digest. Install revbench again.")
    return corpus


def names_a_reference(name_or_path: str | os.PathLike[str]) -> bool:
    """Return whether this is a reference corpus's name. A file of that name goes first."""
    return name_or_path in REFERENCES and not Path(name_or_path).is_file()


def load_corpus(path: str | os.PathLike[str]) -> Corpus:
    """Read a corpus file, or generate the reference corpus "threads-s", "threads-m" or "threads-l".

    Raises `InputError`, which lists each fault of a file with its path.
    """
    return reference_corpus(str(path)) if names_a_reference(path) else files.load_corpus(path)
