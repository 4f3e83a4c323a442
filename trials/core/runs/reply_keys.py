"""When two calls are the same, so that the reply to one can stand for the other's."""

import msgspec

from trials.core.formats import jsontext
from trials.core.runs.conditions import Condition
from trials.core.runs.prompts import Prompts
from trials.core.runs.settings import MODEL
from trials.core.runs.trace import SERVICE_OF, Call

# They change neither where a request goes nor what it holds.
_NOT_SENT = ("endpoint", "api_key_env", "timeout", "retries", "price", "name", "threshold")


def reply_key(call: Call, condition: Condition, prompts: Prompts, repeat: int) -> str | None:
    """Of the address, the model, the whole request and the repeat. A memory's search has none."""
    service = SERVICE_OF[call.stage]
    if service == "memory":
        return None
    settings = msgspec.to_builtins(condition.services()[service])
    sent = {key: value for key, value in settings.items() if key not in _NOT_SENT}
    also_sent = (settings["json_schema"] and prompts.answer_schema) if service == MODEL else prompts.review
    return jsontext.digest([sent, also_sent, call.request, repeat])
