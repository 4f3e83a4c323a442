"""A good memory, by keyword search, into which a test can plant a defect."""

import random
import zlib

import bm25s

from trials.core import Item


class Keywords:
    def __init__(self, keeps=lambda turn: True, tie_seed=0):
        self.keeps = keeps
        self.tie_seed = tie_seed
        self.spaces = {}

    def add(self, space, turns):
        kept = list(filter(self.keeps, turns))
        random.Random(self.tie_seed).shuffle(kept)
        index = bm25s.BM25()
        index.index(_tokens([turn.text for turn in kept]), show_progress=False)
        self.spaces[space] = kept, index

    def search(self, space, question, word_cap):
        kept, index = self.spaces[space]
        scores = index.get_scores(_tokens([question.text])[0])
        return [Item(sources=[kept[place].key]) for place in (-scores).argsort(kind="stable")[: word_cap // 10]]

    def delete(self, space):
        del self.spaces[space]


def _tokens(texts):
    return bm25s.tokenize(texts, return_ids=False, show_progress=False)


def forgetting(percent):
    return Keywords(lambda turn: zlib.crc32(turn.line.encode()) % 100 >= percent)


def dropping_long_messages():
    return Keywords(lambda turn: len(turn.text.split()) <= 25)


def never_updating(corpus):
    """It keeps only the first settled statement of each fact, which it is told from the labels."""
    updates = set()
    for history in corpus.histories:
        notes = {label.id for label in history.sealed.records if label.type == "note"}
        stated = set()
        for fact in (fact for fact in history.sealed.facts if fact.record in notes):
            if (fact.project, fact.premise) in stated:
                updates.add(history.public.messages.message(fact.record))
            stated.add((fact.project, fact.premise))
    return Keywords(lambda turn: turn.message not in updates)
