"""A server and a plug-in that were written for a release: what the server is sent, and the packets of both."""

import json
import os
from zipfile import ZipFile

from tests.support.installing import write_package
from tests.support.memory_server import MemoryServer
from tests.support.scripted import Scripted
from trials.core.formats import jsontext

_PLUG_IN = """
from trials.core import Arm, fill

class Backwards(Arm):
    def select(self, public, word_cap):
        return fill(public, range(len(public.messages) - 1, -1, -3), word_cap)
"""


class _Untidy(MemoryServer):
    """It gives chatter, a key twice, more than fits, and members that the contract does not name."""

    def search(self, space, **_):
        keys = [message["key"] for message in sorted(self.spaces[space], key=lambda message: message["text"])]
        return {"keys": [*keys[:3], *keys], "items": len(keys), "took": 0.1}


def _without_its_space(body):
    return jsontext.digest({name: value for name, value in body.items() if name != "space"})


def observe(bench):
    """Digests, by what they are of."""
    write_package(bench.folder, "revbench.arms", "backwards = my_memory:Backwards", _PLUG_IN)
    bench.env["PYTHONPATH"] = os.pathsep.join([str(bench.folder), *filter(None, [bench.env.get("PYTHONPATH")])])
    seen = {}
    with Scripted() as model, _Untidy() as memory:
        model.draft = lambda asked: "{}"
        assert bench.run("addarm", f"served={memory.url}").returncode == 0
        for cap in (40, 200):
            protocol = {"task": "revision", "corpus": "illustrative", "arms": ["served", "backwards"], "repeats": 1}
            protocol |= {"word_cap": cap, "worker": {"base_url": f"{model.url}/v1", "model": "scripted"}}
            (bench.folder / "protocol.json").write_text(json.dumps(protocol))
            done = bench.run("run", "protocol.json", "--out", cap)
            assert done.returncode == 0, done.stderr
            with ZipFile(bench.folder / f"{cap}/bundle.zip") as bundle:
                rows = map(json.loads, bundle.read("packets.jsonl").splitlines())
            packets = {f"{row['arm']} {row['history']}": row["packet"] for row in rows}
            seen[f"{len(packets)} packets of {cap} words"] = jsontext.digest(sorted(packets.items()))
        for route in ("add", "search", "delete"):
            bodies = sorted(map(_without_its_space, memory.sent_to(route)))
            seen[f"{len(bodies)} requests to {route}"] = jsontext.digest(bodies)
    return seen
