from itertools import count

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import chromium

_numbers = count(1)

expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield chromium(playwright)


@pytest.fixture
def open_page(browser):
    """Opens a browser of its own. A script error or a breach of the security policy fails the test."""
    contexts = []
    problems = []

    def open_one(url, **options):
        context = browser.new_context(**{"viewport": {"width": 1360, "height": 900}} | options)
        contexts.append(context)
        context.on("weberror", lambda error: problems.append(error.error))
        context.on("console", lambda note: "Content Security Policy" in note.text and problems.append(note.text))
        page = context.new_page()
        page.goto(url)
        return page

    yield open_one
    for context in contexts:
        context.close()
    assert problems == []


@pytest.fixture
def sign_in(service, open_page):
    def sign_in_as(*roles, name=None, start="/read/", **options):
        page = open_page(service.link(name or f"person{next(_numbers)}", *roles), **options)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("link", name="Account").wait_for()
        page.goto(f"{service.url}{start}")
        return page

    return sign_in_as
