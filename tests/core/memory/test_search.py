import pytest
from msgspec.structs import replace

from tests.support.samples import corpus_of
from tests.support.threads import oven_document, short_threads
from trials.core import InputError, Item, build_packet, evaluate, illustrative_corpus
from trials.core.memory.search import in_turn, queries_for


@pytest.fixture
def oven():
    return corpus_of(oven_document())


class Recording:
    """It ignores the text, and gives the newest messages."""

    def __init__(self, rewrites=False):
        self.rewrites = rewrites
        self.asked = []

    def add(self, space, turns):
        self.turns = turns

    def search(self, space, question, word_cap):
        self.asked.append((question, word_cap))
        return [Item(f"They said {turn.text}" * self.rewrites, [turn.key]) for turn in reversed(self.turns)]

    def delete(self, space):
        pass


def test_the_checklist_asks_for_the_policy_each_decision_and_each_premise(oven):
    public = oven.histories[0].public
    assert queries_for(public, "checklist") == [
        public.question,
        "Which policy chooses between the deck oven and the rack oven?",
        "Which did Alder choose: the deck oven, the rack oven?",
        "Alder: batch size",
        "Which did Birch choose: the deck oven, the rack oven?",
        "Birch: batch size",
    ]


def test_the_queries_do_not_depend_on_the_answer_forms_ids(oven):
    public = oven.histories[0].public
    renamed = replace(public, options={"O_1": "the rack oven", "O_2": "the deck oven"}, premises={"P": "batch size"})
    assert queries_for(renamed, "checklist") == queries_for(public, "checklist")


def test_a_checklist_on_a_labelled_history_holds_no_id():
    _, *made = queries_for(illustrative_corpus().history("alder-cc-1").public, "checklist")
    assert len(made) == 3
    assert not any("_" in query for query in made)


def test_each_result_gives_one_new_item_in_its_turn():
    assert "".join(in_turn(["abc", "abde", "", "f"])) == "abfcde"


def test_every_search_gets_the_whole_cap_and_differs_only_in_its_text(oven):
    memory = Recording()
    evaluate(oven, "oracle", memories={"mine": memory}, word_cap=60)
    assert len(memory.asked) == 6
    assert len({(replace(question, text=""), cap) for question, cap in memory.asked}) == 1
    assert memory.asked[0][1] == 60


@pytest.mark.parametrize("rewrites", [False, True])
def test_a_memory_that_ignores_the_text_gives_the_same_packet_under_either_search(rewrites):
    def prompts(search):
        seen = []
        evaluate(
            short_threads(), lambda sent: seen.append(sent) or "", memories={"m": Recording(rewrites)}, search=search
        )
        return seen

    assert prompts("checklist") == prompts("once")


def test_threads_get_the_checklist_by_default():
    public = short_threads().histories[0].public
    assert build_packet("bm25", public) == build_packet("bm25", public, search="checklist")
    assert build_packet("bm25", public).messages != build_packet("bm25", public, search="once").messages


def test_a_labelled_history_is_searched_once_by_default():
    memory = Recording()
    result = evaluate(illustrative_corpus(), "oracle", memories={"mine": memory})
    assert len(memory.asked) == len(result.trials)


def test_arms_that_do_not_search_are_asked_once_and_the_rows_say_so(oven):
    arms = ["bm25", "nn_full", "keyword_tracker", "recent", "no_memory", "full_history", "needed_only"]
    searches = {row["arm"]: row["search"] for row in evaluate(oven, "oracle", arms=arms).trials}
    assert [arm for arm in arms if searches[arm] == "checklist"] == ["bm25", "nn_full"]


def test_an_unknown_search_is_refused(oven):
    with pytest.raises(InputError, match="once or checklist"):
        evaluate(oven, "oracle", arms=["bm25"], search="twice")
