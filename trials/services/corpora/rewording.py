"""Gets a rewording's replies, from servers or from files, and runs one as a job for the admin site."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from functools import partial
from itertools import islice
from threading import Event

import msgspec
from django.db import transaction
from msgspec.structs import replace

from trials import access
from trials.adapters.calls import proxy_for
from trials.adapters.chat import BatchReply, ChatModel, batch_line
from trials.core.errors import InputError, Notify, RefusalError, ServiceError, quoted, spelled_out, unheard
from trials.core.formats import jsontext
from trials.core.formats.json_files import as_json_lines, read_lines
from trials.core.formats.tables import Money, counted
from trials.core.runs.calling import Caller, Completion, DaemonPool, Exchange, StoppedError, Throttle
from trials.core.runs.settings import MODEL
from trials.core.runs.spending import usage_of
from trials.core.runs.trace import Call, is_cut_off
from trials.core.tasks.revision.rewording.requests import Models, Request, Role
from trials.core.tasks.revision.rewording.work import Reply, Rewording, RewordingError, require_rewordable
from trials.errors import ConflictError
from trials.models import Corpus, CorpusVersion, RewordingOrder, User, log
from trials.models import Role as PersonRole
from trials.services.corpora import managing, staging
from trials.services.keys import showing
from trials.services.operations import jobs
from trials.services.runs.creating import with_endpoint
from trials.services.transactions.locks import lock_corpus_row

REWORD = "reword_corpus"

# The job's progress is in percent.
_STEPS = 100
_FIRST_TOKEN_LIMIT = 4096
# A call is sent only if this many times its likely cost still fits `max_cost`.
_MARGIN = 1.5
# OpenAI's batch API takes files of up to 200 MB.
_MOST_IN_A_FILE = 10_000
_CUT_OFF = "The reply was cut off at its token limit. Raise max_tokens, and it is asked for again."


def completed(models: Models, *, will_call: bool) -> Models:
    """Fill in each model that names an endpoint, and check them."""
    models = replace(models, **{role: with_endpoint(MODEL, one) for role, one in models.by_role.items()})
    models.check(will_call=will_call)
    return models


class _Budget:
    """Holds back any request that might take the cost past `max_cost`."""

    def __init__(self, work: Rewording) -> None:
        self._work = work
        # By role, the most that a call has cost, as a multiple of its estimate.
        self._ratios: dict[Role, float] = {}

    def note(self, request: Request, reply: Reply) -> None:
        if likely := self._work.pricing.cost_of({request.role: request.likely_tokens}):
            ratio = self._work.pricing.cost_of({reply.role: reply.tokens}) / likely
            self._ratios[request.role] = max(ratio, self._ratios.get(request.role, 1))

    def reserve_for(self, request: Request) -> float:
        likely = self._work.pricing.cost_of({request.role: request.likely_tokens})
        return _MARGIN * self._ratios.get(request.role, 1) * likely

    def allows(self, reserved: float) -> bool:
        pricing = self._work.pricing
        return pricing.max_cost is None or pricing.cost_of(self._work.tokens) + reserved <= pricing.max_cost

    def reached(self) -> RewordingError:
        pricing = self._work.pricing
        spent = Money(pricing.cost_of(self._work.tokens))
        return RewordingError(f"It has spent {spent}, and the next call could pass max_cost, {pricing.max_cost:g}.")


class _Client:
    def __init__(self, models: Models, role: Role, stop: Event) -> None:
        settings = models.by_role[role]
        self._model = ChatModel(settings, proxy_for(settings.base_url or ""), first_limit=_FIRST_TOKEN_LIMIT)
        self._caller = Caller(settings.retries, Throttle(models.concurrency))
        self._stop = stop
        self._has_fixed_limit = settings.token_limit is not None
        # Until it has given one usable reply, it gets one call at a time, and an unusable reply stops the work.
        self.is_proven = False

    def ask(self, request: Request) -> tuple[Reply, Exception | None]:
        call = Call(MODEL, request.messages)
        text, failure = None, None
        try:
            exchange = Exchange(self._caller, call, self._stop)
            completion = self._model.complete(request.messages, request.schema, exchange, partial(self._check, request))
            call.reply, text = msgspec.to_builtins(completion), completion.text
        except ServiceError as error:
            failure = RewordingError(f"The {request.role} failed ({error.kind}): {error}")
        except StoppedError:
            failure = None
        return Reply(request.id, request.role, text, dict(usage_of(call))), failure

    def _check(self, request: Request, completion: Completion) -> None:
        if self._has_fixed_limit and self.is_proven and is_cut_off(completion.finish_reason):
            raise ServiceError("cut_off", _CUT_OFF)
        self.is_proven = self.is_proven or request.is_answered_by(completion.text)
        if not self.is_proven:
            raise ServiceError(
                "bad_reply",
                "It does not reply with the JSON that is asked for. Use a more capable model, or raise its token "
                f"limit. Its reply began: {quoted(completion.refusal or completion.text, 200)}",
            )


def call_models(work: Rewording, goes_on: Callable[[], bool]) -> bool:
    """Send requests until none is left, and return True, or until `goes_on` returns False.

    Raises `RewordingError` at `max_cost` or when a model fails, once the calls under way have been recorded.
    """
    stop = Event()
    clients = {role: _Client(work.models, role, stop) for role in work.models.by_role}
    budget = _Budget(work)
    pool = DaemonPool(work.models.concurrency)
    sent: dict[Future[tuple[Reply, Exception | None]], Request] = {}
    failure: Exception | None = None
    try:
        while True:
            if not goes_on():
                stop.set()
            under_way = {request.id for request in sent.values()}
            due = (request for request in work.pending() if request.id not in under_way)
            for request in islice(due, 0 if stop.is_set() else work.models.concurrency - len(sent)):
                client = clients[request.role]
                if sent and not client.is_proven:
                    break
                if not budget.allows(sum(map(budget.reserve_for, (request, *sent.values())))):
                    failure = None if sent else budget.reached()
                    break
                sent[pool.submit(partial(client.ask, request))] = request
            if not sent:
                break
            for future in wait(sent, 1, "FIRST_COMPLETED").done:
                reply, error = future.result()
                work.record(reply)
                budget.note(sent.pop(future), reply)
                if error:
                    failure = error
                    stop.set()
    finally:
        stop_was_asked = stop.is_set()
        stop.set()
        pool.close()
    if failure:
        raise failure
    return not stop_was_asked


def requests_to_export(work: Rewording) -> list[Request]:
    """Return the next file's requests. They are all for one model, as a batch must be, and the writer's go first."""
    pending = list({request.id: request for request in work.pending()}.values())
    role = "writer" if any(request.role == "writer" for request in pending) else "checker"
    budget = _Budget(work)
    chosen, reserved = [], 0.0
    for request in islice((request for request in pending if request.role == role), _MOST_IN_A_FILE):
        reserved += budget.reserve_for(request)
        if not budget.allows(reserved):
            break
        chosen.append(request)
    if pending and not chosen:
        raise budget.reached()
    return chosen


def batch_file(work: Rewording, chosen: Iterable[Request]) -> Iterator[bytes]:
    return as_json_lines(batch_line(one.id, work.models.by_role[one.role], one.messages, one.schema) for one in chosen)


def import_replies(work: Rewording, data: bytes, notify: Notify) -> None:
    """Record a batch's replies. A request that failed, or that has no line, stays pending."""
    pending = {request.id: request for request in work.pending()}
    counts = Counter[str]()
    for number, line in read_lines(data, BatchReply, unheard):
        try:
            if isinstance(line, InputError):
                raise line
            if work.has_reply_to(line.custom_id):
                counts["known"] += 1
            elif request := pending.get(line.custom_id):
                completion = line.completion()
                tokens = usage_of(Call(MODEL, request.messages, msgspec.to_builtins(completion)))
                is_whole = not is_cut_off(completion.finish_reason)
                work.record(Reply(request.id, request.role, completion.text if is_whole else None, dict(tokens)))
                if not is_whole:
                    raise InputError(_CUT_OFF)
                counts["new"] += 1
            else:
                raise InputError("It answers no request of this corpus, these models and this style.")
        except (InputError, ServiceError) as error:
            counts["unused"] += 1
            if counts["unused"] <= 5:
                notify(f"Line {number} was not used. {error}")
    if not (counts["new"] or counts["known"]):
        raise InputError("The file has no reply that can be used.")
    notify(f"Replies taken: {counts['new']:,}. Known already: {counts['known']:,}. Not used: {counts['unused']:,}.")


def estimate_lines(work: Rewording) -> Iterator[str]:
    calls, tokens = work.estimate()
    yield f"{counted(work.messages, 'message')} to reword"
    for role, model in work.models.by_role.items():
        used = (
            f"{tokens[role]['input_tokens']:,.0f} input tokens and {tokens[role]['output_tokens']:,.0f} output tokens"
        )
        yield f"{role}, {model.shown_name}: {counted(calls[role], 'call')}, about {used}"
    cost = work.pricing.whole_cost_of(tokens)
    yield "Give both models a price to see the cost." if cost is None else f"Estimated cost: {Money(cost)}"
    yield "That is for the whole work, with no second try and no reasoning."


# The admin site's rewordings.


def _work_on(version: CorpusVersion, order: RewordingOrder) -> Rewording:
    def keep(reply: Reply) -> None:
        with transaction.atomic():
            if RewordingOrder.objects.select_for_update().filter(pk=order.pk).first():  # It may have been discarded.
                order.replies.create(json=jsontext.encode(reply).decode())

    stored = order.replies.order_by("pk").values_list("json", flat=True) if order.pk else []
    replies = (jsontext.decode(text, Reply) for text in stored)
    return Rewording(
        showing.open_corpus(version=version), order.name, jsontext.decode(order.models_json, Models), replies, keep
    )


def _order(actor: User, corpus: Corpus, name: str, models: Models) -> RewordingOrder:
    access.require_role(actor, PersonRole.AUTHOR)
    managing.require_in_use(corpus)
    managing.require_free_name(name)
    require_rewordable(corpus.current.style, corpus.current.origin.reworded is not None)
    models_json = jsontext.encode(completed(models, will_call=True)).decode()
    return RewordingOrder(corpus=corpus, content_hash=corpus.current.content_hash, name=name, models_json=models_json)


def estimate(*, actor: User, corpus: Corpus, name: str, models: Models) -> list[str]:
    return list(estimate_lines(_work_on(corpus.current, _order(actor, corpus, name, models))))


@transaction.atomic
def request(*, actor: User, corpus: Corpus, name: str, models: Models) -> None:
    corpus = lock_corpus_row(corpus.pk)
    order = _order(actor, corpus, name, models)
    if RewordingOrder.objects.filter(corpus=corpus).exists():
        raise ConflictError(f"{corpus} is being reworded already. Wait for that, or discard it.")
    order.save()
    log.record(actor=actor, action="rewording requested", subject=corpus, detail=f"as {name}")
    _enqueue(order)


def _enqueue(order: RewordingOrder) -> None:
    jobs.enqueue(kind=REWORD, subject=str(order), steps_by_target=[(order.pk, _STEPS)], long=True)


@transaction.atomic
def resume(*, actor: User, corpus: Corpus, max_cost: float | None) -> None:
    access.require_role(actor, PersonRole.AUTHOR)
    order = access.first_or_404(RewordingOrder.objects.filter(corpus=lock_corpus_row(corpus.pk)))
    if (progress := jobs.unfinished(str(order))) and progress.running:
        raise ConflictError("The rewording is under way.")
    models = jsontext.decode(order.models_json, Models)
    models = completed(replace(models, max_cost=max_cost or models.max_cost), will_call=True)
    order.models_json, order.problem = jsontext.encode(models).decode(), ""
    order.save()
    _enqueue(order)


@transaction.atomic
def discard(*, actor: User, corpus: Corpus) -> None:
    access.require_role(actor, PersonRole.AUTHOR)
    if RewordingOrder.objects.filter(corpus=lock_corpus_row(corpus.pk)).delete()[0]:
        log.record(actor=actor, action="rewording discarded", subject=corpus)


def reword(order_id: int, step: Callable[[], None]) -> None:
    """Job: go on with a rewording, and store its corpus or the reason why it stopped."""
    own = RewordingOrder.objects.filter(pk=order_id, corpus__staged_until=None)
    if (order := own.first()) is None:
        return
    steps = 0

    def goes_on() -> bool:
        nonlocal steps
        while steps < (_STEPS - 1) * work.messages_done // work.messages:
            steps += 1
            step()
        return not jobs.stopping.is_set() and own.exists()

    try:
        version = order.corpus.versions.filter(content_hash=order.content_hash).first()
        if version is None:
            raise ConflictError("The corpus has been edited since. Undo the edit, or discard this and start again.")
        work = _work_on(version, order)
        if not call_models(work, goes_on):
            if own.exists():
                _enqueue(order)
            return
        with staging.staged(work.corpus()) as staged, transaction.atomic():
            if own.delete()[0]:
                managing.publish_new(actor=None, version=staged, name=order.name)
    except RefusalError as error:
        own.update(problem=spelled_out(str(error)).replace("\0", ""))
