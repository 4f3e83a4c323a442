"""Checks how a page looks. Set SCREENSHOTS to a folder to keep a picture of each."""

import os
from itertools import product
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe

_SIZES = {"phone": {"width": 390, "height": 800}, "desk": {"width": 1360, "height": 900}}
# Between them these two have each scheme and each width. With SCREENSHOTS set, all four are checked.
_USUAL_LOOKS = (("dark", "phone"), ("light", "desk"))
# The admin fades its links to a new colour scheme, and a colour that is half-way there has too little contrast.
_END_TRANSITIONS = """() => {
    const fading = () => document.getAnimations().filter((animation) => animation instanceof CSSTransition);
    while (fading().length) fading().forEach((transition) => transition.finish());
}"""


def faults_in_every_look(page, name):
    faults = []
    own_size = page.viewport_size
    for scheme, size in product(("dark", "light"), _SIZES) if os.environ.get("SCREENSHOTS") else _USUAL_LOOKS:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(_SIZES[size])
        faults += faults_of(page, f"{name}-{scheme}-{size}")
    page.set_viewport_size(own_size)
    return faults


def faults_of(page, name):
    """What axe finds on the page, and whether it scrolls sideways."""
    page.wait_for_load_state()
    if os.environ.get("SKIP_LOOKS"):  # A second pass, on another database, where every page looks the same.
        return []
    page.evaluate(_END_TRANSITIONS)
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)
    violations = Axe().run(page).response["violations"]
    faults = [f"{name}: {found['id']} at {found['nodes'][0]['target']}" for found in violations]
    if page.evaluate("document.documentElement.scrollWidth") > page.viewport_size["width"]:
        faults.append(f"{name}: wider than the screen")
    return faults
