from rest_framework.authentication import BaseAuthentication, SessionAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from trials.models import User
from trials.services.people import owner_of_token


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, None] | None:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        if user := owner_of_token(secret.strip()):
            return user, None
        raise AuthenticationFailed("This token is unknown or revoked. Make a new one on your account page.")

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class BrowserAuthentication(SessionAuthentication):
    def enforce_csrf(self, request: Request) -> None:
        # Looking for the token in DRF's own request would parse the body, and leave none for a route that reads it raw.
        super().enforce_csrf(request._request)  # type: ignore[arg-type]
