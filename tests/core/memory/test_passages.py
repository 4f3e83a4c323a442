"""The recall task's built-in memory finds a fact whole, in ordinary text of any language."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trials.core.memory.history import Message
from trials.core.memory.interface import Question, Turn
from trials.core.memory.methods.passages import PassageMemory
from trials.core.memory.methods.splitting import MOST_PASSAGE_WORDS, passages, word_total

OTHER = "Lunch arrives around midday. Parking remains difficult."


def recalled(source, question, cap=900):
    memory = PassageMemory()
    memory.add("space", [Turn("source", Message(type="chatter", text=source))])
    return [item.text for item in memory.search("space", Question(question), cap)]


@pytest.mark.parametrize(
    ("text", "question", "fact"),
    [
        ("The on-call engineer is Dr. Okafor.", "Who is the on-call engineer?", "Okafor"),
        ("The author is J. R. Okafor.", "Which author?", "Okafor"),
        ("The supplier is in the U.S. Virgin Islands.", "Which supplier?", "Virgin Islands"),
        ("The budget is approx. EUR 40.", "Which budget?", "EUR 40"),
        ("The on-call engineer is\nOkafor.", "Which engineer?", "Okafor"),
        ("On-call engineer:\n\n- Okafor", "Which engineer?", "Okafor"),
        ("Who is the engineer? Okafor is.", "Which engineer?", "Okafor"),
        ("The supplier is Yahoo! Japan.", "Which supplier?", "Japan"),
        ("The lead is Will.", "Who's Will?", "lead"),
        ("Die Frist endet am 3. März.", "Welche Frist?", "März"),
        ("Офис находится на ул. Ленина.", "Где офис?", "Ленина"),
        ("Le cafe\u0301 ouvre lundi.", "Quel café?", "lundi"),
        ("İZMİR ofisi 8443 kullanır.", "izmir?", "8443"),
        ("The data\u00adbase is Larkspur.", "Which database?", "Larkspur"),
        ("ＰＯＲＴ 8443", "Which port?", "8443"),
        ("सर्वर का पोर्ट 8443 है।", "पोर्ट क्या?", "8443"),
        ("المَنفَذ هو 8443.", "ما المنفذ؟", "8443"),
        ("测试环境的端口是8443。", "端口是多少？", "8443"),
        ("ステージングのポートは8443です。", "ポートは？", "8443"),
        ("스테이징 포트는 8443입니다.", "포트가 무엇입니까?", "8443"),
        ("พอร์ตของเซิร์ฟเวอร์คือ8443", "พอร์ตอะไร", "8443"),
        ("filler " * 2000 + "the gateway is 10.0.0.7 " + "filler " * 2000, "Which gateway?", "gateway is 10.0.0.7"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_a_fact_is_found_whole(text, question, fact):
    assert fact in " ".join(recalled(f"{OTHER} {text}", question))


def test_a_sentence_that_has_nothing_to_do_with_the_question_is_left_out():
    assert recalled(f"{OTHER} The port is 8443. {OTHER}", "Which is the port?") == ["The port is 8443."]


def test_of_more_equal_matches_than_fit_the_first_are_kept():
    source = " ".join(f"Gateway {number}." for number in range(1000, 1100))
    assert recalled(source, "Which gateway?", cap=5) == ["Gateway 1000.", "Gateway 1001."]


@given(st.lists(st.sampled_from(["Dr.", "port", "8443.", "端口。", "\n", "a-b", "Why?", "word " * 50]), max_size=12))
def test_no_word_is_lost_and_no_passage_is_much_over_the_limit(words):
    found = list(passages(" ".join(words)))
    assert set(" ".join(words).split()) == set(" ".join(found).split())
    assert max(map(word_total, found)) <= MOST_PASSAGE_WORDS + 2
