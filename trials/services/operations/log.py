from trials.models import Event, User


def record(*, actor: User | None, action: str, subject: object, detail: str = "") -> None:
    """Call this inside the change's transaction. An entry never holds a key, a secret or an answer."""
    Event.objects.create(actor=actor, action=action, subject=str(subject), detail=detail)
