"""The two ways to carry a run out, behind one interface, so that each test can be made on both."""

import json

from django.core.management import CommandError, call_command

from tests.support.service import wait_for


class Host:
    def __init__(self, protocol):
        self._protocol = protocol

    def run(self, *, worker=None, reviewer=None, **changes):
        """Returns the results once the run has stopped."""
        protocol = self._protocol | {"worker": {"endpoint": "chat"} | (worker or {})} | changes
        if reviewer:
            protocol |= {"reviewer": reviewer} | ({"modes": ["combined"]} if "modes" in protocol else {})
        self._start(protocol)
        return self.results()

    def results(self):
        return json.loads(self.file("results.json"))

    def text(self, name):
        return self.file(name).decode()


class Command(Host):
    def __init__(self, protocol, folder):
        super().__init__(protocol)
        self._folder = folder

    def _start(self, protocol):
        (self._folder / "protocol.json").write_text(json.dumps(protocol))
        self.resume()

    def resume(self, *flags):
        try:
            call_command("run", self._folder / "protocol.json", "--out", self._folder / "out", *flags)
        except CommandError as error:
            if error.returncode != 1:  # Which is a pause.
                raise
        return self.results()

    def retry_errors(self):
        return self.resume("--retry-errors")

    def file(self, name):
        return (self._folder / "out" / name).read_bytes()


class Celery(Host):
    def __init__(self, protocol, admin):
        super().__init__(protocol)
        self._admin = admin

    def _start(self, protocol):
        reply = self._admin.post("runs/", json=protocol)
        assert reply.status_code == 202, reply.text
        self.route = f"runs/{reply.json()['id']}/"
        self._wait()

    def _wait(self):
        wait_for(lambda: self._admin.get(self.route).json()["status"] != "running")
        return self.results()

    def resume(self):
        self._admin.post(f"{self.route}resume/").raise_for_status()
        return self._wait()

    def retry_errors(self):
        self._admin.post(f"{self.route}retry-errors/").raise_for_status()
        return self._wait()

    def file(self, name):
        if name == "results.json":
            return self._admin.get(self.route + name).content
        return wait_for(lambda: (reply := self._admin.get(self.route + name)).status_code == 200 and reply.content)
