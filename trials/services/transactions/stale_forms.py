from trials.errors import ConflictError


def require_unchanged(what: str, *, opened_hash: str, present_hash: str) -> None:
    """Refuse to save a form that would undo a change made since it was opened. The caller holds the row's lock.

    A command or a script opens no form, and gives no hash.
    """
    if opened_hash and opened_hash != present_hash:
        raise ConflictError(
            f"{what} has been changed since you opened it, so nothing was saved. "
            "Open it again in a new tab to compare, and make your change there."
        )
