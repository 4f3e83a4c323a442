import jsonschema
from django.core.management import call_command

from tests.support.people import run_jobs
from tests.support.samples import WORKED_ANSWER


def test_the_schema_is_valid_openapi(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    assert "/api/v1/sessions/{id}/reveal/" in (tmp_path / "schema.yaml").read_text()


def test_replies_match_the_schema(annotator):
    schema = annotator.get("schema/?format=json").json()
    session = annotator.start()

    def check(method, route, reply):
        responses = schema["paths"][f"/api/v1/{route}"][method]["responses"]
        shape = responses[str(reply.status_code)]["content"]["application/json"]["schema"]
        jsonschema.validate(reply.json(), shape | {"components": schema["components"]})

    check("get", "corpora/{name}/checks/", annotator.get("corpora/illustrative/checks/"))
    run_jobs()
    check("post", "sessions/{id}/reveal/", annotator.post(f"sessions/{session}/reveal/"))
    for answer in (WORKED_ANSWER, "nonsense"):
        check("post", "sessions/{id}/submissions/", annotator.submit(session, answer))
    check("post", "sessions/{id}/reveal/", annotator.post(f"sessions/{session}/reveal/"))
    for route in schema["paths"]:
        route = route.removeprefix("/api/v1/")
        if "get" in schema["paths"][f"/api/v1/{route}"] and route.startswith(("corpora", "sessions", "instructions")):
            check("get", route, annotator.get(route.format(name="illustrative", id=session)))
