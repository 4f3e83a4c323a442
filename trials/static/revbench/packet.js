// Moving through a packet. The search, the keyboard, the focus and the evidence chips share one current message.

const byId = (id) => document.getElementById(id);
const PAUSE_MS = 150;
// Marking the words of more messages than this would hold up typing.
const MOST_MARKED = 500;
const FRAMES_TO_SETTLE = 3;
const STRETCHES_AT_ONCE = 10;

const packet = byId("records");
const field = byId("find");
const onlyMatches = byId("only-matches");
const messages = [...packet.querySelectorAll(".message")];
// What can be cited: a message with an id, or one of the sources that a memory's item names.
export const records = [...packet.querySelectorAll("[data-record]")];
let texts;
let words = [];
let matches = [];
// A record, or a message that has none.
let current;
let citeToFocus = 0;
let timer;
let settling;
// The stretches of messages that have yet to get their cite buttons. Null on a page where nothing can be cited.
let bare = null;

const messageOf = (element) => element?.closest(".message");
const isShown = (element) => !messageOf(element).hidden;
const firstRecordOf = (message) => message?.querySelector("[data-record]") ?? message;
const follows = (one, other) => one.compareDocumentPosition(other) & Node.DOCUMENT_POSITION_PRECEDING;
const topOfView = () => Math.max(0, field.closest(".packet-bar").getBoundingClientRect().bottom);
// The buttons that cite a message name both projects, so they are no part of its text.
const partsOf = (message) => [...message.querySelectorAll(".header > *, .text")];

export const currentMessage = () => current;

export function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return isShown(element) && bottom > topOfView() && top < innerHeight;
}

// Gives every record its cite buttons: at once near the screen, and elsewhere when the page has time.
export function offerCites() {
  bare = new Set(packet.querySelectorAll(".messages"));
  const nearTheScreen = new IntersectionObserver((entries) => entries.forEach((one) => one.isIntersecting && addCites(one.target)), { rootMargin: "100%" });
  for (const stretch of bare) nearTheScreen.observe(stretch);
  const addSome = () => {
    for (const stretch of [...bare].slice(0, STRETCHES_AT_ONCE)) addCites(stretch);
    if (bare.size) setTimeout(addSome, PAUSE_MS);
    else nearTheScreen.disconnect();
  };
  if (bare.size > STRETCHES_AT_ONCE) setTimeout(addSome, 1000);
  else addSome();
}

function addCites(stretch) {
  if (!bare?.delete(stretch)) return;
  for (const record of stretch.querySelectorAll("[data-record]")) {
    const holder = record.querySelector(".cite") ?? record.appendChild(Object.assign(document.createElement("p"), { className: "cite" }));
    const buttons = byId("cite-buttons").content.cloneNode(true);
    for (const button of buttons.children) button.setAttribute("aria-label", `Cite ${record.dataset.record} for ${button.textContent}`);
    holder.append(buttons);
    holder.hidden = false;
  }
}

// A record's cite buttons, one for each decision.
export function citesOf(record) {
  addCites(record.closest(".messages"));
  return record.querySelectorAll("[data-cites]");
}

// Which of a record's cite buttons takes the focus from now on.
export function focusCitesOf(decisionIndex) {
  citeToFocus = decisionIndex;
  if (current?.contains(document.activeElement)) focusCurrent();
}

// Makes it the current message, in the middle of the screen and with the focus.
export function goTo(element) {
  if (!isShown(element)) {
    onlyMatches.checked = false;
    hideOthers();
  }
  setCurrent(element);
  focusCurrent();
  centre(element);
}

// To the next record, or with -1 the previous one. After scrolling away, it starts from what is on the screen.
export function step(direction) {
  const shown = records.filter(isShown);
  const fromCurrent = direction > 0 ? () => shown.find((one) => follows(one, current)) : () => shown.findLast((one) => follows(current, one));
  const next = current && isInView(current) ? fromCurrent() : firstInView(shown);
  if (next) goTo(next);
}

// A binary search, because measuring a message makes the browser lay it out.
function firstInView(shown) {
  let [low, high] = [0, shown.length - 1];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (shown[middle].getBoundingClientRect().bottom > topOfView()) high = middle;
    else low = middle + 1;
  }
  return shown[low];
}

function setCurrent(element) {
  current?.removeAttribute("aria-current");
  current = element;
  addCites(current?.closest(".messages"));
  current?.setAttribute("aria-current", "true");
  const place = matches.indexOf(messageOf(current));
  const count = place >= 0 ? `${place + 1} of ${matches.length}` : `${matches.length} found`;
  byId("find-count").textContent = matches.length ? count : "No message matches";
}

function focusCurrent() {
  const cite = [...citesOf(current)].filter((button) => !button.disabled)[citeToFocus];
  if (!cite) current.tabIndex = -1;
  (cite ?? current).focus({ preventScroll: true });
}

// In a long packet, the messages around it get their true heights only once they are near the screen, which moves it.
function centre(element, framesLeft = FRAMES_TO_SETTLE) {
  cancelAnimationFrame(settling);
  element?.scrollIntoView({ block: "center" });
  if (framesLeft) settling = requestAnimationFrame(() => centre(element, framesLeft - 1));
}

function search() {
  clearTimeout(timer);
  timer = undefined;
  texts ??= messages.map((message) => partsOf(message).map((part) => part.textContent).join(" "));
  words = field.value.split(/\s+/).filter(Boolean).map(patternFor);
  const named = recordNamed();
  const isMatch = (message, index) => message === messageOf(named) || words.every((word) => texts[index].search(word) >= 0);
  matches = words.length ? messages.filter(isMatch) : [];
  byId("find-results").hidden = !words.length;
  hideOthers();
  // After a search is cleared, the reader stays at the message that they had reached.
  showMatch(words.length ? (named ?? firstRecordOf(matches[0])) : current);
}

// An id leads to its own record, and not to a message that mentions it or whose id is longer.
function recordNamed() {
  const typed = field.value.trim().toLowerCase();
  return records.find((record) => record.dataset.record.toLowerCase() === typed);
}

// A phone's keyboard types curly apostrophes, and a corpus may have either kind.
function patternFor(word) {
  return new RegExp(word.replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/['’]/g, "['’]"), "gi");
}

function hideOthers() {
  const shown = new Set(words.length && onlyMatches.checked ? matches : messages);
  for (const message of messages) if (message.hidden === shown.has(message)) message.hidden = !message.hidden;
  for (const stretch of packet.querySelectorAll(".messages")) {
    const count = [...stretch.children].filter((message) => !message.hidden).length;
    stretch.hidden = !count;
    stretch.style.setProperty("--shown", count);
  }
}

function showMatch(element) {
  setCurrent(element);
  centre(element);
  const place = Math.max(0, matches.indexOf(messageOf(element)));
  markWords(matches.slice(Math.max(0, place - MOST_MARKED / 2), place + MOST_MARKED / 2));
}

function nextMatch(direction) {
  const from = messageOf(current);
  const after = () => matches.find((one) => from && follows(one, from)) ?? matches[0];
  const before = () => matches.findLast((one) => from && follows(from, one)) ?? matches.at(-1);
  showMatch(firstRecordOf(direction > 0 ? after() : before()));
}

function markWords(marked) {
  if (!CSS.highlights) return;
  const highlight = new Highlight();
  for (const node of marked.flatMap(partsOf).map((part) => part.firstChild)) {
    for (const found of words.flatMap((word) => [...(node?.data ?? "").matchAll(word)])) {
      highlight.add(new StaticRange({ startContainer: node, startOffset: found.index, endContainer: node, endOffset: found.index + found[0].length }));
    }
  }
  CSS.highlights.set("found", highlight);
}

for (const type of ["focusin", "click"]) {
  packet.addEventListener(type, ({ target }) => {
    const element = target.closest("[data-record]") ?? firstRecordOf(messageOf(target));
    if (element) setCurrent(element);
  });
}

field.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(search, PAUSE_MS);
});
field.addEventListener("keydown", (event) => {
  const { key, shiftKey } = event;
  const leaves = key === "Escape" || (key === "Tab" && !shiftKey);
  if (key !== "Enter" && !leaves) return;
  // A search that is still to run gives the first match, which Enter must not pass over.
  const isNew = timer !== undefined;
  if (isNew) search();
  if (key === "Enter") return isNew || recordNamed() ? showMatch(recordNamed() ?? current) : nextMatch(shiftKey ? -1 : 1);
  if (key === "Tab" && !matches.length) return;
  event.preventDefault(); // Escape would clear the field.
  if (current) goTo(current);
  else field.blur();
});
onlyMatches.addEventListener("change", () => {
  hideOthers();
  showMatch(current && isShown(current) ? current : firstRecordOf(matches[0]));
});
byId("find-next").addEventListener("click", () => nextMatch(1));
byId("find-previous").addEventListener("click", () => nextMatch(-1));
// Typing goes on in the search. After a tap, that would bring up a keyboard over the match.
byId("find-results").addEventListener("click", ({ pointerType }) => pointerType === "touch" || field.focus({ preventScroll: true }));
field.hidden = false;
