// Counts the signs that an answer came from a program. It keeps numbers only, and never any text or key.

// `stored` is what the server has so far. `changed` is called with the new totals.
export function countSigns({ trial, stored, editor, changed }) {
  // The tab keeps its own copy, so that leaving the page and coming back is counted as time away.
  const key = `counts:${trial}`;
  const kept = read(key);
  const counts = Object.fromEntries(Object.entries(stored).map(([name, count]) => [name, Math.max(count, kept[name] ?? 0)]));
  let leftAt = kept.leftAt;
  // Moving text within the answer is no sign of anything.
  let cutFromTheAnswer = null;

  function add(name, amount) {
    counts[name] += amount;
    write(key, { ...counts, leftAt });
    changed(counts);
  }

  function noteCopy({ target }) {
    const isField = target.matches?.("input, textarea");
    if (!isField) return add("copied_chars", String(getSelection()).length);
    cutFromTheAnswer = target.value.slice(target.selectionStart, target.selectionEnd);
  }

  function notePaste(event) {
    const text = (event.clipboardData ?? event.dataTransfer)?.getData("text/plain").replaceAll("\r\n", "\n") ?? "";
    if (text !== cutFromTheAnswer) add("pasted_chars", text.length);
  }

  function noteLeaving() {
    if (counts.copied_chars) leftAt ??= Date.now();
    write(key, { ...counts, leftAt });
  }

  function noteReturn() {
    const seconds = leftAt ? Math.max(0, Math.round((Date.now() - leftAt) / 1000)) : 0;
    leftAt = undefined;
    add("seconds_away", seconds);
  }

  for (const type of ["copy", "cut", "dragstart"]) document.addEventListener(type, noteCopy, true);
  for (const type of ["paste", "drop"]) editor.addEventListener(type, notePaste, true);
  for (const type of ["click", "input", "change", "keydown", "paste"]) {
    document.addEventListener(type, ({ isTrusted }) => isTrusted || add("scripted_events", 1), true);
  }
  for (const type of ["blur", "pagehide"]) window.addEventListener(type, noteLeaving);
  for (const type of ["focus", "pageshow"]) window.addEventListener(type, noteReturn);
  document.addEventListener("visibilitychange", () => (document.hidden ? noteLeaving() : noteReturn()));
  noteReturn();
}

function read(key) {
  try {
    return JSON.parse(sessionStorage.getItem(key)) ?? {};
  } catch {
    return {};
  }
}

function write(key, value) {
  try {
    sessionStorage.setItem(key, JSON.stringify(value));
  } catch {
    // Storage is full or turned off, so the counts last for this page.
  }
}
