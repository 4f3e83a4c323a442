"""What reading a suite gave notice of reaches the page and the report."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.support.runs import Running
from tests.support.samples import DATA

QUOTED = "?;René"


@pytest.fixture
def upload(author):
    def upload(stem="french-cp1252", **fields):
        names = {"file": f"{stem}.csv", "source": f"{stem}.txt"}
        files = {field: SimpleUploadedFile(name, (DATA / "files" / name).read_bytes()) for field, name in names.items()}
        return author.browser.post("/admin/trials/recallsuite/add/", files | fields, follow=True)

    return upload


def test_the_upload_page_says_how_the_file_was_read(upload):
    assert QUOTED in upload().text


def test_the_upload_form_takes_an_encoding(upload):
    page = upload("polish-cp1250", encoding="cp1250").text
    assert "<td>Wrocław</td>" in page
    assert "Windows-1252" not in page


def test_an_unknown_encoding_is_refused_on_its_field(upload):
    assert list(upload(encoding="polish").context["form"].errors) == ["encoding"]


@pytest.mark.parametrize("path", ["", "REPORT.md", "results.json"])
def test_a_run_on_the_stored_suite_repeats_the_notice(upload, runner, path):
    upload()
    run = Running(runner, suite="french-cp1252", modes=["baseline"], repeats=1)
    run.go()
    assert QUOTED in run.page(path)
