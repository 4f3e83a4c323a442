import json
import subprocess
import sys

import jsonschema
import pytest

from tests.support import samples
from trials.core import InputError, load_corpus
from trials.core.formats import jsontext
from trials.core.formats.text import fixture
from trials.core.tasks.revision.files.answers import score_lines
from trials.core.tasks.revision.files.corpus import parse_corpus, write_corpus
from trials.management.schemas import json_schema

CORPUS = samples.sample_corpus()
SAVED_AS = ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
DELETE = object()


def changed(path, value):
    document = place = samples.document()
    *parents, last = (int(step) if step.isdigit() else step for step in path.split("/"))
    for step in parents:
        place = place[step]
    if value is DELETE:
        del place[last]
    elif isinstance(place, list) and last == len(place):
        place.append(value)
    else:
        place[last] = value
    return document


@pytest.mark.parametrize("encoding", SAVED_AS)
def test_a_corpus_reads_the_same_however_it_was_saved(encoding):
    text = "\r\n" + samples.CORPUS_PATH.read_text().replace("\n", "\r\n\r\n")
    assert parse_corpus(text.encode(encoding)) == CORPUS


def test_whole_numbers_with_a_point_and_the_order_of_members_change_nothing():
    document = changed("histories/0/public/cutoff", 80.0) | {"version": 1.0}
    sealed = document["histories"][0]["sealed"]
    sealed["key"] = dict(reversed(sealed["key"].items()))
    assert jsontext.digest(samples.corpus_of(document)) == jsontext.digest(CORPUS)


def test_odd_text_survives_writing_and_reading():
    corpus = samples.corpus_of(changed("histories/0/public/messages/2/text", '影 🎬 "q"\n\x00\ud800\u2028'))
    assert parse_corpus(b"".join(write_corpus(corpus.name, corpus.status, corpus.histories))) == corpus


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("format", "other", "$.format"),
        ("version", 2, "$.version"),
        ("name", "my corpus", "$.name"),
        ("name", "line\n", "$.name"),
        ("status", "draft", "$.status"),
        ("histories", [], "at least one history"),
        ("histories", [{}] * 100_001, "The limit is 100,000"),
        ("histories/1/id", "alder-cc-1", '$.histories[1].id: duplicate id "alder-cc-1"'),
        ("histories/1/id", "a\x00b", "$.histories[1].id"),
        (
            "histories/0/public/cutoff",
            "80",
            "$.histories[0].public.cutoff: expected a whole number, got text",
        ),
        ("histories/0/public/decisions/1", DELETE, "$.histories[0].public.decisions"),
        ("histories/0/public/decisions/1/project", "Alder", "both decisions belong to"),
        ("histories/0/public/messages/1/id", "E01", 'messages[1].id: duplicate id "E01"'),
        ("histories/0/public/messages/1/effective_at", DELETE, "messages[1].effective_at: a note needs"),
        ("histories/0/public/messages/1/scopes", [], 'unknown field "scopes". Did you mean "scope"?'),
        ("histories/0/public/messages/1/\ud800", [], "unknown field"),
        (
            "histories/0/public/messages/2/text",
            "x" * 20_001,
            "messages[2].text: expected text of length at most 20,000",
        ),
        ("histories/0/public/messages/3/option", "RIG_C", 'messages[3].option: "RIG_C" is not an option'),
        ("histories/0/sealed/target", "D_OAK", '$.histories[0].sealed.target: "D_OAK"'),
        ("histories/0/sealed/policy", "E02", "is not the id of a policy record"),
        ("histories/0/sealed/rules/0/when/0/op", "lt", "lt compares numbers"),
        ("histories/0/sealed/rules/0/when/0/premise", "P_X", "rules[0].when[0].premise"),
        ("histories/0/sealed/rules/0/when", [], "already an otherwise rule"),
        ("histories/0/sealed/facts/0/record", "E99", 'facts[0].record: "E99" is not the id of a record'),
        ("histories/0/sealed/facts/0/project", "Oak", "facts[0].project"),
        ("histories/0/sealed/facts/0/value", 1, "is a number here, but true or false elsewhere"),
        ("histories/0/sealed/facts/3/record", "E99", '(history "alder-cc-1")'),
        ("histories/0/sealed/key/D_BIRCH", DELETE, 'there is no key for "D_BIRCH"'),
        ("histories/0/sealed/key/D_BIRCH/action", "KEEP", 'key["D_BIRCH"].action: "KEEP" is not allowed'),
        ("histories/0/sealed/key/D_BIRCH/needs/0", ["E99"], 'key["D_BIRCH"].needs[0]: "E99"'),
        (
            "histories/2/sealed/withdrawals/1",
            {"record": "E05", "withdraws": "E02"},
            '"E02" is withdrawn twice',
        ),
        (
            "histories/2/sealed/withdrawals/1",
            {"record": "E05", "withdraws": "E06"},
            "cannot itself be withdrawn",
        ),
        ("histories/2/sealed/withdrawals/0/withdraws", "E03", '"E03" is not the id of a note'),
    ],
    ids=lambda value: ascii(value)[:40] if isinstance(value, str) else "",
)
def test_a_broken_corpus_is_refused_with_the_path_of_the_fault(path, value, message):
    with pytest.raises(InputError) as refusal:
        samples.corpus_of(changed(path, value))
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "The file is empty"),
        (b"// mine\n{}", "JSON allows no comments"),
        (b'{"a": [1,]}', "remove the comma|trailing comma"),
        (b'{"NaN":\n NaN}', "line 2, column 2: NaN is not"),
        (b'{\n"format": }', "line 2, column 11"),
        (b'{\n"name": "caf\xe9"}', "Line 2 is not valid UTF-8"),
        (b"[" * 100_000, "nests too deeply"),
    ],
    ids=range(7),
)
def test_a_file_that_is_not_json_is_refused_with_its_place(data, message):
    with pytest.raises(InputError, match=message):
        parse_corpus(data)


def test_integers_and_decimals_are_one_type():
    assert samples.corpus_of(changed("histories/0/sealed/facts/1/value", 8.5)).histories[0].sealed.facts[1].value == 8.5


def test_every_broken_history_is_listed():
    document = changed("histories/0/sealed/policy", "E99")
    document["histories"][3]["sealed"]["policy"] = "E99"
    with pytest.raises(InputError) as refusal:
        samples.corpus_of(document)
    assert [fault.path[:14] for fault in refusal.value.faults] == ["$.histories[0]", "$.histories[3]"]


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "big.json").open("wb") as sparse:
        sparse.truncate(1024**3 + 1)
    with pytest.raises(InputError, match="limit is 1 GiB"):
        load_corpus(tmp_path / "big.json")


@pytest.mark.parametrize("encoding", SAVED_AS)
def test_answers_score_the_same_however_they_were_saved(encoding):
    text = samples.ANSWERS_PATH.read_text()
    saved = text.replace("\n", "\r\n\r\n").encode(encoding)
    assert list(score_lines(CORPUS, saved, 512)) == list(score_lines(CORPUS, text.encode(), 512))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"{", "Not valid JSON"),
        (b"\xff", "not valid UTF-8"),
        (b"[]", "expected an object"),
        (b'{"history": "alder-cc-9", "arm": "nn_full", "answer": ""}', "Did you mean"),
        (b'{"history": "alder-cc-1", "arm": "nn", "answer": ""}', 'no arm "nn"'),
        (b'{"history": "alder-cc-1", "answer": ""}', 'exactly one of "arm" and "packet"'),
        (b'{"history": "alder-cc-1", "packet": ["E99"], "answer": ""}', '"E99", which is no record'),
        (b'{"history": "alder-cc-1", "packet": []}', '"answer" is missing'),
        (b'{"history": "alder-cc-1", "packet": [], "answer": "' + b"x" * 65_537 + b'"}', "64 KiB"),
    ],
    ids=range(9),
)
def test_an_unusable_line_gives_its_error_and_the_rest_are_scored(line, message):
    good = samples.ANSWERS_PATH.read_bytes().splitlines()[0]
    first, bad, last = score_lines(CORPUS, b"\n".join([good, b"", line, good]), 512)
    assert first["primary"] == 1
    assert bad["line"] == 3
    assert last["primary"] == 1
    assert message in bad["error"]


def test_a_deeply_nested_object_and_a_line_separator_are_scored():
    start = '{"history": "alder-cc-1", "packet": ["E01", "E01"], "answer": '
    lines = [start + '{"a":' * 9000 + "1" + "}" * 9001, start + '"a\u2028b"}']
    deep, separated = score_lines(CORPUS, "\n".join(lines).encode(), 10)
    assert "levels deep" in deep["format_error"]
    assert separated["primary"] == 0
    assert separated["packet_words"] == 45
    assert separated["over_cap"] is True


def test_the_published_schemas_accept_the_samples_and_refuse_a_fault():
    jsonschema.validate(samples.document(), json_schema("corpus"))
    jsonschema.validate(json.loads(fixture("illustrative.corpus.json").read_bytes()), json_schema("corpus"))
    jsonschema.validate(json.loads(samples.WORKED_ANSWER), json_schema("answer"))
    for line in samples.ANSWER_LINES:
        jsonschema.validate(line, json_schema("answer-line"))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(changed("histories/0/sealed/rules/0/when/0/op", "<"), json_schema("corpus"))


def test_the_library_loads_no_framework():
    program = "import sys, trials.core; print({'django', 'celery', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
