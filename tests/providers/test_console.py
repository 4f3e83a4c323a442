"""What `revbench run` prints."""

import json
import re

import pytest
from django.core.management import CommandError, call_command

from tests.providers.shapes import reshape, saying
from tests.support.perfect import PROTOCOLS

pytestmark = [pytest.mark.slow, pytest.mark.any_database]


@pytest.fixture
def troubled(command, provider, capfd):
    reshape(provider, lambda text: saying(text[:4], "length"), only=[2])
    provider.fault = lambda service, number: 500 if number == 2 else None
    command.run(worker={"retries": 0, "max_tokens": 1024})
    return capfd.readouterr()


def test_the_last_line_gives_errors_and_cut_offs_beside_the_score(troubled):
    assert troubled.out.endswith(" 2/4 (1 error, 1 cut off)\n")


def test_a_cut_off_is_a_warning_on_the_console_and_in_the_markdown_report(troubled, command):
    assert "Warning: In 1 of 4 trials the draft was cut off" in troubled.err
    assert "In 1 of 4 trials the draft was cut off" in command.text("REPORT.md")


def test_malformed_drafts_are_a_warning_that_names_the_setting(command, provider, capfd):
    reshape(provider, lambda text: saying(f"<think>Hm</think>{text}"), only=[1, 2])
    command.run(unwrap=False)
    assert re.search("Warning: In 2 of 4 trials the draft was not in the form .* unwrap = true", capfd.readouterr().err)


def test_well_formed_drafts_bring_no_warning(command, capfd):
    command.run()
    assert "not in the form" not in capfd.readouterr().err


def test_the_dry_run_sends_the_longest_prompt(command, provider, task, tmp_path):
    def longest():
        return max(len(request.body["messages"][1]["content"].split()) for request in provider.calls_to("worker"))

    command.run()
    in_the_run = longest()
    provider.requests.clear()
    call_command("run", tmp_path / "protocol.json", "--dry-run")
    assert longest() == pytest.approx(in_the_run, rel=0.02)


def test_the_dry_run_fails_on_a_server_that_truncates(command, provider, task, tmp_path):
    provider.reshape = lambda request, reply: reply | {"usage": {"prompt_tokens": 256}}
    (tmp_path / "dry.json").write_text(json.dumps(PROTOCOLS[task] | {"worker": {"endpoint": "chat"}}))
    with pytest.raises(CommandError, match="truncated"):
        call_command("run", tmp_path / "dry.json", "--dry-run")
