"""The arms that need a real server or a real embedding model."""

import json


def test_hindsight_and_dense_are_checked_and_find_needed_records(idle_service, hindsight):
    assert idle_service.run("checkarm", "dense", seconds=600).stdout.count("PASS") == 4
    # Hindsight ranks two banks of the same messages a little differently, so its repeatability can go either way.
    protocol = f'[memories.hindsight]\nkind = "hindsight"\nbase_url = "{hindsight}"\nshows_originals = true\n'
    (idle_service.folder / "hindsight.toml").write_text(protocol)
    checked = idle_service.run("checkarm", "hindsight=hindsight.toml", seconds=600)
    assert all(f"PASS  {check}" in checked.stdout for check in ("isolation", "ingestion", "cap")), checked.stderr
    idle_service.run("generate", "--name=small", "--out=small.json", "--families=1", "--messages=80", "--seed=1")
    arms = ["--arm=dense", "--arm=hindsight=hindsight.toml"]
    checks = json.loads(
        idle_service.run("preflight", "small.json", "--json", "--word-cap=1500", *arms, seconds=600).stdout
    )
    supported = {row["arm"]: row["support_in_packet"] for row in checks["oracle"]}
    assert supported["dense"] > 0, supported
    assert supported["hindsight"] > 0, supported
