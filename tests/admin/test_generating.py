from tests.support.people import run_jobs
from trials.core.tasks.revision.generator.evaluation import generate_corpus
from trials.models import Corpus, Exposure, Generation

ADDRESS = "/admin/trials/corpus/generate/"


def test_a_worker_generates_a_corpus_and_forgets_the_seed(author, coordinator):
    order = {"name": "fresh", "families": 1, "messages": 80}
    assert coordinator.browser.post(ADDRESS, order).status_code == 404
    assert "80 to 10,000" in author.browser.post(ADDRESS, order | {"messages": 5}).text
    waiting = author.browser.post(ADDRESS, order, follow=True)
    assert "Waiting for a worker" in waiting.text
    run_jobs()
    assert "Browse its 8 histories" in author.browser.get(waiting.redirect_chain[0][0], follow=True).text
    assert Generation.objects.count() == 0
    assert Exposure.objects.count() == 0
    assert "already a corpus" in author.browser.post(ADDRESS, order).text

    author.browser.post(ADDRESS, order | {"name": "seeded", "seed": "known"})
    run_jobs()
    expected = generate_corpus("any", 1, 80, "known").content_hash()
    assert Corpus.objects.get(name="seeded").current.content_hash == expected
    assert Exposure.objects.count() == 8
    page = author.browser.get("/checks/?corpus=seeded")
    ledger = page.context["state"].result.oracle[0]
    assert ledger.by_word_cap[2].support_in_packet == ledger.by_length[-1].support_in_packet
    assert ledger.lost["policy"].count == 0
    assert ledger.lost["policy"].of == 8
    assert ledger.by_word_cap[-1].at == 2048
    assert ledger.by_word_cap[-1].support_in_packet == 8
    assert [author.browser.get(f"/checks/seeded/{name}.svg").status_code for name in ("cap", "length", "x")] == [
        200,
        200,
        404,
    ]
