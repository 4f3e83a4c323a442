"""Checks how a page looks. Set SCREENSHOTS to a folder to keep a picture of each."""

import os
from itertools import product
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe

_SIZES = {"phone": {"width": 390, "height": 800}, "desk": {"width": 1280, "height": 900}}
# Between them these two have each scheme and each width. With SCREENSHOTS set, all four are checked.
_USUAL_LOOKS = (("dark", "phone"), ("light", "desk"))
# The admin fades its links to a new colour scheme, and a colour that is half-way there has too little contrast.
_END_TRANSITIONS = """() => {
    const fading = () => document.getAnimations().filter((animation) => animation instanceof CSSTransition);
    while (fading().length) fading().forEach((transition) => transition.finish());
}"""
# A chart, a table of figures or a gate's choice that does not fit. A table that is edited may scroll.
_CUT_OFF = """() => {
    const overflows = (box) => box.scrollWidth > box.clientWidth + 1;
    const boxes = [...document.querySelectorAll(".scroll:not(:has(.rows)), .card")].filter(overflows);
    const ruler = document.createElement("canvas").getContext("2d");
    const choices = [...document.querySelectorAll("#gates select")].filter((select) => {
        ruler.font = getComputedStyle(select).font;
        const widest = Math.max(...[...select.options].map((option) => ruler.measureText(option.text).width));
        return select.clientWidth && widest + 30 > select.clientWidth;
    });
    return [...boxes, ...choices].map((found) => found.ariaLabel ?? found.name ?? found.textContent.slice(0, 40));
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
    """What axe finds on the page, whether it scrolls sideways, and what is cut off."""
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
    return faults + [f"{name}: {part} is cut off" for part in page.evaluate(_CUT_OFF)]
