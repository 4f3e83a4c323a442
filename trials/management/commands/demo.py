from django.urls import reverse

from trials.management.commands import serve
from trials.services import people
from trials.services.studies.demo import ensure_demo


class Command(serve.Command):
    help = "Serve a finished study, answered by simulated readers, and print a link to its audit."

    def announce(self) -> None:
        study = ensure_demo()
        assert study.owner is not None
        self.note("Open this one-time link to audit a study answered by simulated readers:")
        link = people.issue_link(actor=None, user=study.owner)
        self.stdout.write(f"{link}?next={reverse('audit', args=[study.slug])}")
