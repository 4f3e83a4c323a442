import io
import json
import zipfile
from collections import defaultdict

import pytest

from trials.core.errors import InputError
from trials.core.formats.chat_logs import load_chat, parse_chat

TALK = [("quill", "Has the café's build finished?"), ("Wren Oakes", "quill: yes, it has")]
EXPECTED = ["Has the café's build finished?", "X: yes, it has"]
IRC = "".join(f"#dev [10:00] <{speaker.replace(' ', '_')}> {text}\n" for speaker, text in TALK)
CSV = "speaker,text\n" + "".join(f'{speaker},"{text}"\n' for speaker, text in TALK)
LINES = "".join(json.dumps({"speaker": speaker, "text": text, "at": 1}) + "\n" for speaker, text in TALK)
SLACK = {
    "users.json": [
        {"id": "U1AB", "name": "quill"},
        {"id": "U2CD", "name": "wo", "profile": {"real_name": "Wren Oakes"}},
    ],
    "dev/2031-03-04.json": [
        {"user": "U1AB", "subtype": "channel_join", "text": "<@U1AB> has joined", "ts": "1"},
        {"user": "U1AB", "text": "Has the café's build finished?", "ts": "2"},
        {"bot_id": "B1", "text": "Build 7 passed", "ts": "3"},
        {"user": "U2CD", "text": "<@U1AB>: see <https://example.com/7|build 7> &amp; ask Wren in <#C1|ops>", "ts": "4"},
    ],
}
FROM_SLACK = ["Has the café's build finished?", "@X: see build 7 & ask X in #ops"]


def texts(chat):
    return [said.text_with(defaultdict(lambda: "X")) for said in chat]


def zipped(files):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    return out.getvalue()


@pytest.mark.parametrize("text", [IRC, CSV, LINES, "Our chat\n\n" + CSV.title().split("\n")[0] + CSV[12:]])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_chat_reads_the_same_however_it_is_saved(text, encoding, ending):
    assert texts(parse_chat({"chat": text.replace("\n", ending).encode(encoding)})) == EXPECTED


@pytest.mark.parametrize("top", ["", "Our export/"])
def test_a_slack_export_gives_what_people_said(top):
    files = {top + name: content for name, content in SLACK.items()} | {"__MACOSX/dev/._2031-03-04.json": b"\0\5"}
    assert texts(parse_chat({"export.zip": zipped(files)})) == FROM_SLACK


def test_an_unzipped_export_reads_the_same(tmp_path):
    zipfile.ZipFile(io.BytesIO(zipped(SLACK | {".DS_Store": b"\0"}))).extractall(tmp_path)
    assert texts(load_chat(tmp_path)) == FROM_SLACK


@pytest.mark.parametrize(
    ("said", "left"),
    [
        ("thanks QUILL's fix, @quill_ and quill2", "thanks X's fix, @X_ and X"),
        ("Wren said so, and Oakes, and wren-oakes", "X said so, and X, and X"),
        ("see https://example.com/~wrenoakes/x", "see https://example.com/~X/x"),
        ("see /Wren%20Oakes", "see /X"),
        ("\x1b[32mquill\x1b[0m: hi", "X: hi"),
        ("a_m: be a m", "X: be a m"),
        ("lurker left", "X left"),
        ("write to q.b+c@mail.example.org.", "write to someone@example.com."),
        ("ring +44 (20) 7946-0958 or (212) 555 0188", "ring 555-0100 or 555-0100"),
        ("tel.4155552671 Mob-07700900123 020\u00a07946\u20110958", "tel.555-0100 Mob-555-0100"),
        ("I am on 198.51.100.7", "I am on 192.0.2.1"),
        ("bug 43560 of 2031-03-04 in 1.2.3", "bug 43560 of 2031-03-04 in 1.2.3"),
        ("\x0304red\x03 and \x01" + "0\x01", "red and 0"),
    ],
)
def test_people_are_taken_out(said, left):
    assert texts(parse_chat({"log": f"{IRC}=== lurker is now known as a_m\n<quill> {said}\n".encode()}))[-1] == left


@pytest.mark.parametrize("said", ["try wrenoakesbot", "请问李明在吗", "x" * 5000, "quill: yes, it has"])
def test_a_hidden_name_a_paste_or_a_repeat_is_left_out(said):
    assert texts(parse_chat({"log": f"{IRC}=== 李明 has quit\n<quill> {said}\n".encode()})) == EXPECTED


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"just some prose", "format is not known"),
        (b'{"speaker": "a"}', "Line 1"),
        (b"speaker,text\na,one, two", "Line 2 has more cells"),
        (b"PK\x03\x04 cut", "damaged"),
        (zipped({"big.log": bytes(65 * 1024**2)}), "The limit is 64 MiB"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused_with_its_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        parse_chat({"chat": data})


@pytest.mark.parametrize(
    ("speaker", "said", "left"),
    [
        ("Li Wu", "thanks Li, ask Wu", "thanks X, ask X"),
        ("Ines - out of the office", "ines is out of the office", "X is out of the office"),
        ("Will May", "Will says I will", "X says I will"),
    ],
)
def test_a_short_name_goes_and_a_plain_word_stays(speaker, said, left):
    assert texts(parse_chat({"chat": json.dumps({"speaker": speaker, "text": said}).encode()})) == [left]
