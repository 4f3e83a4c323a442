from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from trials.models import User
from trials.queries.accounts import owner_of_token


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
