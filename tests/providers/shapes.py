"""Makes a scripted server's replies look like a provider's."""

from tests.support.perfect import is_a_trial


def reshape(provider, change, service="worker", only=None):
    """`change` takes the right text, and gives a choice's keys or a `Raw`. `only` numbers the trials' calls."""

    def reshaped(request, reply):
        calls = [one for one in provider.calls_to(service) if is_a_trial(one)]
        if request.service != service or not is_a_trial(request) or (only and len(calls) not in only):
            return reply
        changed = change(reply["choices"][0]["message"]["content"])
        return reply | {"choices": [reply["choices"][0] | changed]} if isinstance(changed, dict) else changed

    provider.reshape = reshaped


def saying(content, finish_reason="stop", **more):
    return {"message": {"role": "assistant", "content": content, **more}, "finish_reason": finish_reason}


def counts(results):
    (own,) = results["summary"].values()
    return own


def drafts_asked_for(provider):
    return sum(map(is_a_trial, provider.calls_to("worker")))
