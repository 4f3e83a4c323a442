from typing import Any

from django.utils import timezone

from trials.models import History, Packet, TrialSession, User, direct


def open_session(*, reader: User, history: History, packet: Packet, **place: Any) -> TrialSession:
    """Serve a history. `place` is the session's purpose and place in a study. A trigger records the exposure."""
    session = TrialSession(reader=reader, history=history, packet=packet, clock_from=timezone.now(), **place)
    direct.insert(session)
    return session
