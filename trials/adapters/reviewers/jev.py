"""TypeSafe's Jev classifier, through its makers' SDK."""

import math
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import typesafe_sdk as sdk

from trials.adapters.calls import as_service_error, optional_text, secret_of, token_counts, within
from trials.core.errors import ServiceError
from trials.core.runs.clients import ReviewQuestion, Verdict
from trials.core.runs.settings import ReviewerSettings


@lru_cache(maxsize=8)
def _client(base_url: str | None, secret: str | None, timeout: float) -> sdk.TypeSafeClient:
    retry = sdk.RetryPolicy(max_retries=0)
    return sdk.TypeSafeClient(api_key=secret, base_url=base_url, timeout=timeout, retry=retry, compression=False)


class JevReviewer:
    def __init__(self, settings: ReviewerSettings) -> None:
        self._settings = settings
        self._secret = secret_of(settings)
        with as_service_error(self._secret):
            self._client = _client(settings.base_url, self._secret, settings.timeout)

    def judge(self, state: Mapping[str, Any], question: ReviewQuestion) -> Verdict:
        asked = {"disposition": sdk.Choice(instructions=question.instructions, criteria=question.criteria)}
        with as_service_error(self._secret):
            ask = partial(self._client.system_one, state=dict(state), questions=asked, model=self._settings.model_name)
            reply: Any = within(self._settings.timeout, ask)
            answer = reply.choices["disposition"]
            request_id = None
            if answer.choice not in question.criteria or not math.isfinite(answer.confidence):
                raise ServiceError("bad_reply", "The reviewer's choice is none of those offered, or has no confidence.")
            with suppress(sdk.TypeSafeError):  # The SDK raises if the header is absent.
                request_id = reply.request_id
            return Verdict(
                choice=answer.choice,
                confidence=answer.confidence,
                probabilities={name: p for name, p in answer.probabilities.items() if name in question.criteria},
                model=optional_text(reply.model, self._secret),
                request_id=optional_text(request_id, self._secret),
                usage=token_counts(reply.usage.input_tokens, reply.usage.output_tokens),
            )
