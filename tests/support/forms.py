"""Reads a page's form as a browser would submit it."""

from html.parser import HTMLParser


class _Fields(HTMLParser):
    def __init__(self):
        super().__init__()
        self.values = {}
        self._open = None
        self._inert = False

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self._inert |= tag == "template"
        if self._inert:
            return
        if tag == "input" and "name" in attrs and (attrs.get("type") != "checkbox" or "checked" in attrs):
            self.values[attrs["name"]] = attrs.get("value", "on" if "checked" in attrs else "")
        elif tag in ("select", "textarea"):
            self._open = tag, attrs["name"]
        elif tag == "option" and ("selected" in attrs or self._open[1] not in self.values):
            self.values[self._open[1]] = attrs["value"]

    def handle_data(self, data):
        if self._open and self._open[0] == "textarea":
            text = data.removeprefix("\n").replace("\r\n", "\n").replace("\r", "\n").replace("\x00", "\ufffd")
            self.values[self._open[1]] = text.replace("\n", "\r\n")

    def handle_endtag(self, tag):
        self._inert &= tag != "template"
        if tag in ("select", "textarea"):
            self._open = None


def form_values(response):
    parser = _Fields()
    parser.feed(response.content.decode())
    return parser.values


def resend(browser, page, changes):
    return browser.post(page, form_values(browser.get(page)) | changes)
