from django.db import models

from trials.models.accounts import User


class StoredReply(models.Model):
    """The reply to a request that changed something, kept for the same request should it come again.

    It may hold a link or a token, so it is encrypted with a key that only the request itself can give.
    """

    request_hash = models.CharField(max_length=64, primary_key=True)
    # Whose it is, so that it can end with their access.
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    # Empty while the first request is still being carried out.
    encrypted = models.BinaryField(default=b"")
    expires_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"reply {self.request_hash[:12]}"
