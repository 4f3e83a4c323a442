"""A reviewer that calls TypeSafe's Jev classifier through the official SDK."""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import httpx2
import typesafe_sdk as sdk

from trials.adapters.calls import (
    ErrorMap,
    ErrorReply,
    as_service_error,
    call_with_timeout,
    optional_text,
    secret_of,
    token_counts,
    trusted_certificates,
)
from trials.core.errors import InputError, ServiceError
from trials.core.runs.calling import Exchange, Learned, ReviewQuestion, Verdict
from trials.core.runs.settings import HOSTED_JEV, JEV_ADDRESS_VARIABLE, ReviewerSettings

# The SDK's other failures are subclasses of Python's own `TimeoutError` and `ConnectionError`.
_SDK_ERRORS: ErrorMap = {sdk.TypeSafeAPIError: lambda error: ErrorReply(error.status, error.headers, error.body)}


class JevReviewer:
    def __init__(self, settings: ReviewerSettings, proxy: str | None) -> None:
        if settings.base_url is None and os.environ.get(JEV_ADDRESS_VARIABLE, "").strip():
            # Using that address would go unrecorded, and ignoring it would send the prompts somewhere unexpected.
            raise InputError(f"{JEV_ADDRESS_VARIABLE} is set, but this run was frozen for Jev's hosted service.")
        self.learned = Learned()
        self._settings = settings
        self._secret = secret_of(settings)
        limits = httpx2.Limits(max_connections=None)
        with as_service_error(self._secret, _SDK_ERRORS):
            self._client = sdk.TypeSafeClient(
                api_key=self._secret,
                base_url=settings.base_url or HOSTED_JEV,
                timeout=settings.timeout,
                retry=sdk.RetryPolicy(max_retries=0),
                compression=False,
                http_client=httpx2.Client(trust_env=False, proxy=proxy, verify=trusted_certificates(), limits=limits),
            )

    def judge(self, state: Mapping[str, Any], question: ReviewQuestion, exchange: Exchange) -> Verdict:
        return exchange.send(partial(self._ask, state, question))

    def _ask(self, state: Mapping[str, Any], question: ReviewQuestion) -> Verdict:
        asked = {"disposition": sdk.Choice(instructions=question.instructions, criteria=question.criteria)}
        with as_service_error(self._secret, _SDK_ERRORS):
            ask = partial(self._client.system_one, state=dict(state), questions=asked, model=self._settings.model_name)
            reply: Any = call_with_timeout(self._settings.timeout, ask)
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
