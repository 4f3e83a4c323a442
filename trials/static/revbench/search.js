// Finds the messages of a packet that hold every word typed, and steps through them.

const byId = (id) => document.getElementById(id);
const PAUSE_MS = 150;
// Marking the words of more messages than this would hold up typing.
const MOST_MARKED = 500;
const FRAMES_TO_SETTLE = 3;

const field = byId("find");
const onlyMatches = byId("only-matches");
const messages = [...byId("records").querySelectorAll(".message")];
let texts;
let words = [];
let matches = [];
let place = 0;
let timer;
let settling;

// The buttons that cite a message name both projects, so they are no part of its text.
const partsOf = (message) => [...message.querySelectorAll(".header > *, .text")];

function search() {
  clearTimeout(timer);
  timer = undefined;
  texts ??= messages.map((message) => partsOf(message).map((part) => part.textContent).join(" "));
  words = field.value.split(/\s+/).filter(Boolean).map(patternFor);
  matches = words.length ? messages.filter((_, index) => words.every((word) => texts[index].search(word) >= 0)) : [];
  byId("find-results").hidden = !words.length;
  hideOthers();
  goTo(0);
}

// A phone's keyboard types curly apostrophes, and a corpus may have either kind.
function patternFor(word) {
  return new RegExp(word.replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/['’]/g, "['’]"), "gi");
}

function hideOthers() {
  const shown = new Set(words.length && onlyMatches.checked ? matches : messages);
  for (const message of messages) if (message.hidden === shown.has(message)) message.hidden = !message.hidden;
  for (const stretch of byId("records").querySelectorAll(".messages")) {
    const count = [...stretch.children].filter((message) => !message.hidden).length;
    stretch.hidden = !count;
    stretch.style.setProperty("--shown", count);
  }
}

function goTo(wanted) {
  const before = byId("records").querySelector(".found");
  before?.classList.remove("found");
  place = matches.length ? (wanted + matches.length) % matches.length : 0;
  byId("find-count").textContent = matches.length ? `${place + 1} of ${matches.length}` : "No message matches";
  matches[place]?.classList.add("found");
  // After a search is cleared, the reader stays at the message that they had reached.
  centre(matches[place] ?? before);
  markWords(matches.slice(Math.max(0, place - MOST_MARKED / 2), place + MOST_MARKED / 2));
}

// In a long packet, the messages around it get their true heights only once they are near the screen, which moves it.
function centre(message, framesLeft = FRAMES_TO_SETTLE) {
  cancelAnimationFrame(settling);
  message?.scrollIntoView({ block: "center" });
  if (framesLeft) settling = requestAnimationFrame(() => centre(message, framesLeft - 1));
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

field.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(search, PAUSE_MS);
});
field.addEventListener("keydown", ({ key, shiftKey }) => {
  if (key !== "Enter") return;
  if (timer) search();
  else goTo(place + (shiftKey ? -1 : 1));
});
onlyMatches.addEventListener("change", () => {
  hideOthers();
  goTo(place);
});
byId("find-next").addEventListener("click", () => goTo(place + 1));
byId("find-previous").addEventListener("click", () => goTo(place - 1));
field.hidden = false;
