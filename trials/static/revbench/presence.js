// Tells the server when the reader is at this trial. The server keeps the clock.
import { csrfToken } from "./site.js";

const IDLE_MS = 5 * 60 * 1000;

// `counts` is the field that holds what integrity.js has counted, which goes with every report.
export function reportPresence(url, everySeconds, counts) {
  let lastInput = Date.now();
  let reported = true; // The server's clock starts when the trial is served, even to a hidden tab.

  function report(present) {
    if (!present && !reported) return;
    reported = present;
    const body = new URLSearchParams({ present, counts: counts.value });
    const headers = { "HX-Request": "true", "X-CSRFToken": csrfToken() };
    // A lost report costs a few seconds on the clock, and nothing else.
    fetch(url, { method: "POST", body, headers, keepalive: true }).catch(() => {});
  }

  const isPresent = () => !document.hidden && Date.now() - lastInput < IDLE_MS;
  for (const type of ["pointermove", "pointerdown", "keydown", "scroll"]) {
    const noteInput = () => {
      lastInput = Date.now();
      if (!reported) report(isPresent());
    };
    document.addEventListener(type, noteInput, { capture: true, passive: true });
  }
  document.addEventListener("visibilitychange", () => {
    lastInput = Date.now();
    report(isPresent());
  });
  setInterval(() => report(isPresent()), everySeconds * 1000);
  report(isPresent());
}
