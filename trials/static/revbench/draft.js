// The answer as it is being typed. Every edit, reload, other tab and submit goes through this one draft.
//
// A draft is a text and a version vector, which counts the edits of each page that has led to that text. One version
// includes another if none of its counts is lower. A text replaces only the texts whose versions its own includes, on
// the server and in this browser's storage alike. Between any others, the reader chooses.
import { csrfToken } from "./site.js";
import { forget, keep, kept } from "./storage.js";

const PAUSE_MS = 400;
const RETRY_MS = 3000;
const THIS_PAGE = crypto.getRandomValues(new Uint32Array(2)).join("-");

const includes = (version, other) => Object.entries(other).every(([page, edits]) => (version[page] ?? 0) >= edits);

function merged(version, other) {
  const raised = Object.entries(other).filter(([page, edits]) => edits > (version[page] ?? 0));
  return { ...version, ...Object.fromEntries(raised) };
}

export class Draft {
  // `stored` is the server's draft. `report` shows the save state, and `ask` shows another text, or else none.
  constructor({ url, stored, report, ask }) {
    Object.assign(this, { url, stored, report, ask, queue: Promise.resolve() });
    const newest = this.copies().find((copy) => !copy.overtaken && includes(copy.version, stored.version)) ?? stored;
    this.text = newest.text;
    this.version = newest.version;
    window.addEventListener("beforeunload", (event) => !this.isSaved && (this.failed || !this.isKept) && event.preventDefault());
    document.addEventListener("visibilitychange", () => document.hidden && this.flush());
  }

  // Call this once the page shows `text`.
  start() {
    if (!this.isSaved) this.saveSoon();
    this.offer(this.rivals()[0]);
    // Its own tab was told of the conflict and left it, and now this page shows it. So it does not hold up the answer.
    if (this.rival?.overtaken) this.abandoned = this.rival.key;
  }

  get isSaved() {
    return this.hasEnded || includes(this.stored.version, this.version);
  }

  // Whether the server holds an edit that this page has not seen.
  get isOvertaken() {
    return !includes(this.version, this.stored.version);
  }

  // Where the latest text is: "saved" on the server, "kept" in this browser alone, or else "lost" with this page.
  get state() {
    if (this.isSaved) return "saved";
    return this.isKept ? "kept" : "lost";
  }

  change(text) {
    if (text === this.text || this.hasEnded) return;
    this.edit(text);
    if (this.rival) this.offer(this.rivals()[0]);
  }

  // Settles the question that is on the page. `text` is this page's, or the other one.
  choose(text) {
    this.version = merged(this.version, this.rival.version);
    this.edit(text);
    this.offer(this.rivals()[0]);
  }

  // False if there is another text to ask about first.
  maySubmit() {
    const rival = this.rivals().find(({ key }) => !key || key !== this.abandoned);
    if (rival) this.offer(rival);
    return !rival;
  }

  // Takes in the server's draft, from the reply to a save or a submit.
  receive(stored) {
    if (includes(stored.version, this.stored.version)) this.stored = stored;
    if (stored.text === this.text) this.version = merged(this.version, stored.version);
    this.failed = false;
    this.keepCopy();
    if (this.isOvertaken) {
      this.report("Not saved", true);
      this.offer(this.stored);
    } else if (this.isSaved) this.report("Draft saved");
    else this.saveIn(PAUSE_MS);
  }

  // The trial takes no more drafts, so there is nothing left to keep.
  end() {
    this.hasEnded = true;
    forget(kept(this.url));
  }

  // Saves run one at a time.
  flush() {
    clearTimeout(this.timer);
    return (this.queue = this.queue.then(() => this.save()));
  }

  edit(text) {
    this.text = text;
    this.version = { ...this.version, [THIS_PAGE]: (this.version[THIS_PAGE] ?? 0) + 1 };
    this.saveSoon();
  }

  saveSoon() {
    this.keepCopy();
    if (!this.failed && !this.isOvertaken) this.report("Saving…");
    this.saveIn(PAUSE_MS);
  }

  saveIn(delay) {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.flush(), delay);
  }

  async save() {
    if (this.isSaved || this.isOvertaken) return;
    try {
      const reply = await fetch(this.url, {
        method: "POST",
        headers: { "Content-Type": "application/json", "X-CSRFToken": csrfToken(), "HX-Request": "true" },
        body: JSON.stringify({ text: this.text, version: this.version }),
        signal: AbortSignal.timeout(10000),
      });
      const type = reply.headers.get("Content-Type") ?? "";
      const content = await (type.includes("json") ? reply.json() : reply.text());
      if (this.hasEnded) return;
      if (type.includes("json")) return this.receive(content);
      if (reply.status !== 409) return this.fail(type.includes("text/plain") ? content : "The server failed.");
      this.end();
      this.report(`Not saved. ${content}`, true);
    } catch {
      if (!this.hasEnded) this.fail("The server cannot be reached.");
    }
  }

  fail(reason) {
    this.failed = true;
    this.report(`Not saved. ${reason} ${this.isKept ? "Your answer is kept in this browser." : "Keep this page open."}`, true);
    this.saveIn(RETRY_MS);
  }

  offer(rival) {
    this.rival = rival;
    this.ask(rival?.text);
  }

  // The texts that this page can neither replace nor ignore: the server's first, and then those of other tabs.
  rivals() {
    const isKnown = ({ version }) => includes(this.version, version) || includes(this.stored.version, version);
    const copies = this.copies();
    const isOutdated = (copy) => copies.some(({ version }) => includes(version, copy.version) && !includes(copy.version, version));
    const others = copies.filter((copy) => !isKnown(copy) && !isOutdated(copy) && copy.text !== this.text);
    return this.isOvertaken ? [this.stored, ...others] : others;
  }

  // Newest first. A copy with a `revision` and no version was stored before drafts had versions.
  copies() {
    const all = kept(this.url).map((copy) => ({ at: 0, version: { "": copy.revision, [copy.key.slice(-16)]: 1 }, ...copy }));
    return all.sort((one, other) => other.at - one.at);
  }

  // Each edit has a key of its own, so that no tab can write over what another has typed.
  keepCopy() {
    const key = `${this.url}#${THIS_PAGE}.${this.version[THIS_PAGE] ?? 0}`;
    const { text, version, isSaved: saved, isOvertaken: overtaken } = this;
    if (overtaken && saved) return; // This page is only behind, and has no edit of its own.
    this.isKept = keep(key, { text, version, saved, overtaken, at: Date.now() });
    if (this.isKept || saved) forget(this.copies().filter((copy) => copy.key !== key && includes(version, copy.version)));
  }
}
