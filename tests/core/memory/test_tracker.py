import pytest
from msgspec.structs import replace

from trials.core import build_packet
from trials.core.formats.text import MAX_MESSAGE_CHARS
from trials.core.memory.history import Decision, Message, Thread, ThreadHistory
from trials.core.memory.methods.arms import KeywordTracker
from trials.core.memory.methods.tracker.analysis import Analysis
from trials.core.memory.methods.tracker.chat import Doubts
from trials.core.memory.packet import word_count

QUESTION = "Apply the hosting policy. What becomes of the decisions for Alder and Birch?"
CUTOFF = "2031-03-20"


def say(text, speaker="Ines", date="2031-03-10"):
    return Message(speaker=speaker, date=date, text=text)


POLICY = say("The hosting policy: if a project's daily traffic is over 50, it gets a rack. Otherwise it's a shelf.")
NOTE = say("The daily traffic for Alder is 40.")
NEWER_NOTE = say("The daily traffic for Alder is 70.", date="2031-03-12")
# It ends each thread, so it is what an arm that only kept the newest mentions would keep.
SMALL_TALK = [say(f"Lunch with {project} was fun.", date="2031-03-15") for project in ("Alder", "Birch") * 4]


def history(messages, question=QUESTION, projects=("Alder", "Birch")):
    return ThreadHistory(
        question=question,
        cutoff=CUTOFF,
        decisions=tuple(Decision(f"D{index}", project) for index, project in enumerate(projects)),
        messages=Thread(replace(message, id=f"M{index}") for index, message in enumerate(messages)),
        thread="T1",
        options={},
        premises={},
    )


def kept(messages, room_for):
    """What is kept besides the policy, under a cap that has just the room for the policy and `room_for`."""
    thread = [POLICY, *messages, *SMALL_TALK]
    word_cap = sum(map(word_count, [POLICY, *room_for]))
    positions = KeywordTracker().select(history(thread), word_cap)
    return [thread[position] for position in sorted(positions - {0})]


def test_it_keeps_the_policy_and_not_a_mention_of_it():
    public = history([say("Who wrote the hosting policy?"), POLICY, NOTE, *SMALL_TALK])
    assert KeywordTracker().select(public, word_count(POLICY)) == {1}


def test_it_keeps_a_decision():
    decision = say("We decided that Alder gets a rack.")
    assert kept([decision, NOTE], room_for=[decision]) == [decision]


def test_it_follows_an_alias_and_keeps_the_message_that_ties_it():
    tie = say("From now on Alder goes by Kestrel.")
    note = say("The daily traffic for Kestrel is 70.")
    assert kept([tie, note], room_for=[tie, note]) == [tie, note]


def test_it_keeps_a_reply_with_its_question():
    question = say("What is the daily traffic for Alder?")
    aside = say("The lift is stuck.", speaker="Mara")
    reply = say("It is 70, Ines.", speaker="Omar")
    assert kept([question, aside, reply], room_for=[question, aside, reply]) == [question, reply]


def test_it_prefers_the_newer_note():
    assert kept([NOTE, NEWER_NOTE], room_for=[NOTE]) == [NEWER_NOTE]


def test_it_prefers_a_settled_note_to_a_newer_rumour():
    rumour = say("Perhaps the daily traffic for Alder is 70, I guess.")
    assert kept([NOTE, rumour], room_for=[rumour]) == [NOTE]


@pytest.mark.parametrize("start", ["From 2 April", "From April 2", "Starting two weeks from now"])
def test_it_skips_a_note_that_takes_effect_after_the_cutoff(start):
    pending = say(f"{start}, the daily traffic for Alder is 70.")
    assert kept([NOTE, pending], room_for=[pending]) == [NOTE]


def test_it_keeps_a_note_that_has_taken_effect_by_the_cutoff():
    in_effect = say("From 18 March, the daily traffic for Alder is 70.")
    assert kept([NOTE, in_effect], room_for=[in_effect]) == [in_effect]


def test_it_keeps_a_withdrawal_and_the_note_that_stands_again():
    withdrawal = say("Ignore what I said on 12 March about Alder.", date="2031-03-13")
    assert kept([NOTE, NEWER_NOTE, withdrawal], room_for=[NOTE, withdrawal]) == [NOTE, withdrawal]


def test_with_no_policy_it_keeps_the_newest_mention_of_a_project():
    public = history([NOTE, NEWER_NOTE, say("The lift is stuck.")])
    assert KeywordTracker().select(public, word_count(NOTE)) == {1}


@pytest.mark.parametrize("word_cap", [0, 5, 30, 60])
def test_it_stays_within_the_cap(word_cap):
    public = history([POLICY, NOTE, NEWER_NOTE, *SMALL_TALK])
    assert build_packet("keyword_tracker", public, word_cap).words <= word_cap


ODD_THREADS = {
    "no messages": [],
    "empty text": [say("")],
    "only a policy": [POLICY],
    "a policy with no words": [say("hosting policy. if , and . when , the"), NOTE],
    "no capitals": [say(message.text.lower()) for message in (POLICY, NOTE)],
    "other languages": [POLICY, say("日本語ですか?"), say("İstanbul için Alder ٣ März 🙂", speaker="Omar")],
    "only questions": [say(f"{message.text}?") for message in (POLICY, NOTE, NEWER_NOTE)],
    "no speaker or date": [say(message.text, speaker=None, date=None) for message in (POLICY, NOTE)],
    "impossible dates": [POLICY, say("The daily traffic for Alder, about 31 February 0000.", date="2031-13-45")],
    "the last date": [POLICY, say("The daily traffic for Alder, about 1 May.", date="9999-12-31")],
    "one long word": [POLICY, say("a" * MAX_MESSAGE_CHARS)],
}


@pytest.mark.parametrize("messages", ODD_THREADS.values(), ids=list(ODD_THREADS))
def test_an_odd_thread_does_not_raise(messages):
    assert KeywordTracker().select(history(messages), 100) <= set(range(len(messages)))


@pytest.mark.parametrize("question", ["", "policy", "a" * MAX_MESSAGE_CHARS], ids=["empty", "no title", "long"])
def test_a_question_that_names_no_policy_does_not_raise(question):
    assert KeywordTracker().select(history([POLICY, NOTE], question), 100) == {1}


@pytest.mark.parametrize("project", ["Blue Heron", "C++ (v2", "[a-"])
def test_a_project_with_an_odd_name_is_found_by_its_text(project):
    public = history([POLICY, say(f"The daily traffic for {project} is 40.")], projects=(project, "Birch"))
    assert KeywordTracker().select(public, 100) == {0, 1}


@pytest.mark.parametrize("project", ["Blue Heron", "Great Blue Heron"])
def test_it_follows_a_project_of_several_words(project):
    note = say(f"The daily traffic for {project} is 70.")
    others = [say("The daily traffic for Blue Jay is 20."), say("Lunch with Blue Jay was fun.")]
    thread = [POLICY, note, *others, *[say(f"Lunch with {project} was fun.")] * 3]
    cap = word_count(POLICY) + word_count(note)
    assert KeywordTracker().select(history(thread, projects=(project, "Birch")), cap) == {0, 1}


def test_it_follows_an_alias_of_a_project_of_several_words():
    tie = say("From now on Blue Heron goes by Kestrel.")
    note = say("The daily traffic for Kestrel is 70.")
    thread = [POLICY, say("Lunch with Blue Heron was fun."), tie, note, say("Tea with Blue Heron was fun.")]
    cap = sum(map(word_count, (POLICY, tie, note)))
    assert KeywordTracker().select(history(thread, projects=("Blue Heron", "Birch")), cap) == {0, 2, 3}


def test_it_keeps_the_value_that_a_change_rests_on():
    change = say("The daily traffic for Alder is up by 5.")
    older = say("The daily traffic for Alder is 10.")
    assert kept([older, NOTE, change], room_for=[NOTE, change]) == [NOTE, change]


def test_it_orders_notes_by_the_day_that_they_take_effect():
    delayed = say("From 18 March, the daily traffic for Alder is 90.")
    assert kept([delayed, NEWER_NOTE], room_for=[delayed]) == [delayed]


def test_it_reads_a_delay_of_more_than_twelve_weeks():
    pending = say("From sixteen weeks today, the daily traffic for Alder is 70.")
    assert kept([NOTE, pending], room_for=[pending]) == [NOTE]


def test_it_keeps_a_withdrawal_with_no_date_and_the_note_that_stands_again():
    audited = say("The auditor says the daily traffic for Alder is 70.")
    withdrawal = say("The auditor has retracted the daily traffic for Alder.")
    assert kept([NOTE, audited, withdrawal], room_for=[NOTE, withdrawal]) == [NOTE, withdrawal]


@pytest.mark.parametrize("opening", ["I was unsure, so I checked, and", "It may seem like gossip, but"])
def test_it_trusts_a_note_whose_doubt_is_set_aside(opening):
    note = say(f"{opening} the daily traffic for Alder is 70.")
    assert kept([NOTE, note], room_for=[note]) == [note]


def test_it_doubts_a_withheld_assurance():
    rumour = say("They refused to confirm that the daily traffic for Alder is 70.")
    assert kept([NOTE, rumour], room_for=[rumour]) == [NOTE]


def test_it_prefers_a_note_to_newer_talk_about_the_condition():
    talk = say("Omar wrote about the daily traffic for Alder.")
    assert kept([NOTE, talk], room_for=[talk]) == [NOTE]


def kept_under(rule, messages, room_for):
    policy = say(f"The hosting policy: if {rule}, it gets a rack. Otherwise it's a shelf.")
    thread = [policy, *messages, *SMALL_TALK]
    positions = KeywordTracker().select(history(thread), sum(map(word_count, [policy, *room_for])))
    return [thread[position] for position in sorted(positions - {0})]


def test_it_knows_a_reworded_amount_by_its_unit():
    older = say("The daily traffic for Alder is 40 visits.")
    note = say("We see 70 visits a day on Alder.")
    assert kept_under("its daily traffic is over 50 visits", [older, note], room_for=[older]) == [note]


def test_it_keeps_a_reply_that_names_a_choice():
    exchange = [say("What is the colour for Alder?"), say("Red.", speaker="Omar")]
    assert kept_under("its colour is red", exchange, room_for=exchange) == exchange


def test_a_capitalised_value_is_not_taken_for_an_alias():
    notes = [say(f"The language for {project} is French.") for project in ("Alder", "Cedar", "Elm", "Birch") * 4]
    mentions = [say(f"Lunch with {project} was fun.") for project in ("Alder", "Cedar", "Elm", "Birch") * 20]
    analysis = Analysis([*mentions, *notes])
    assert analysis.subjects[-1] == {"Birch"}
    assert "French" not in analysis.aliases.main_names


def test_it_tells_a_nickname_from_a_phrase_that_starts_alike():
    phrases = [say("Mind the big puddle.")] * 6
    uses = [say("We had lunch with the big fish.")] * 6
    lunches = [say("We had lunch with Alder.")] * 6
    analysis = Analysis([*phrases, *lunches, say("We call Alder the big fish."), *uses])
    assert analysis.subjects[-1] == {"Alder"}
    assert not analysis.subjects[0]


def test_it_learns_asides_from_amounts_and_applies_them_to_other_conditions():
    amounts = [say(f"The daily traffic for Birch is {count} visits.") for count in range(10)]
    asides = [say("Omar filed paperwork on the daily traffic for Birch.")] * 4
    note = say("We hold a fire permit for Alder.")
    aside = say("Omar filed paperwork on the fire permit for Alder.")
    rule = "it has a fire permit and its daily traffic is over 50 visits"
    thread = [*amounts, *asides, note, aside, *SMALL_TALK * 4]
    assert kept_under(rule, thread, room_for=[aside, amounts[-1]]) == [amounts[-1], note]


def test_it_keeps_a_list_that_answers_a_question():
    exchange = [say("What is on the rush list?"), say("Just Alder and Birch.", speaker="Omar")]
    assert kept_under("it is on the rush list", [*SMALL_TALK, *exchange], room_for=exchange) == exchange


def test_it_learns_a_hedge_from_the_company_that_it_keeps():
    hedged = ["A little bird says so. Perhaps it is true."] * 8
    firm = ["The board met today. It is confirmed."] * 8
    doubts = Doubts([*hedged, *firm])
    assert doubts.trust("A little bird says the rack is full.") < doubts.trust("The rack is full.") / 2


def test_a_number_in_a_compound_is_not_a_reply():
    question = say("What is the daily traffic for Alder?")
    messages = [question, say("The one-off sale is back.", speaker="Mara"), say("It is 70.", speaker="Omar")]
    assert Analysis(messages).replies.reply_to == {0: 2}


def test_an_alias_may_be_commoner_than_its_main_name():
    messages = [*[say("Lunch with Alder was fun.")] * 2, say("We call Alder by the name Kestrel.")]
    analysis = Analysis([*messages, *[say("Lunch with Kestrel was fun.")] * 4])
    assert analysis.subjects[-1] == {"Alder"}
