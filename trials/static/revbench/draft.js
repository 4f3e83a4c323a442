// Saves the answer as it is typed. Until the server has it, a copy stays in this browser.
import { Copies } from "./copies.js";
import { bringIntoView } from "./drawer.js";
import { csrfToken } from "./site.js";

const PAUSE_MS = 400;
const RETRY_MS = 3000;

export class Draft {
  // `show` puts text into the editor.
  constructor({ url, text, revision, show }) {
    Object.assign(this, { url, text, savedText: text, revision, show });
    this.status = document.getElementById("draft-status");
    this.conflictNotice = document.getElementById("draft-conflict");
    this.copyNotice = document.getElementById("other-copy");
    this.copies = new Copies(url);
    this.queue = Promise.resolve();
    document.getElementById("take-copy").addEventListener("click", () => this.decideOnCopy(true));
    document.getElementById("drop-copy").addEventListener("click", () => this.decideOnCopy(false));
    document.getElementById("take-saved").addEventListener("click", () => this.resolve(this.theirs.text));
    document.getElementById("keep-mine").addEventListener("click", () => this.resolve(this.text));
    window.addEventListener("beforeunload", (event) => {
      if (this.text !== this.savedText && (this.failed || this.theirs)) event.preventDefault();
    });
    document.addEventListener("visibilitychange", () => document.hidden && this.flush());
    this.recover();
  }

  change(text) {
    this.text = text;
    this.keepLocally();
    if (!this.failed && !this.theirs) this.report("Saving…");
    this.saveIn(PAUSE_MS);
  }

  // Saves run one at a time, so that each is made on top of the last one's revision.
  flush() {
    clearTimeout(this.timer);
    return (this.queue = this.queue.then(() => this.save()));
  }

  // Where the latest text is: "saved" on the server, "kept" in this browser alone, or else "lost" with this page.
  get state() {
    if (this.text === this.savedText) return "saved";
    return this.isKept ? "kept" : "lost";
  }

  // The final answer has been taken, so there is nothing left to keep.
  finish() {
    Object.assign(this, { savedText: this.text, failed: false, theirs: null });
    for (const copy of this.copies.others()) this.copies.drop(copy.key);
    this.copies.drop();
  }

  saveIn(delay) {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.flush(), delay);
  }

  async save() {
    const { text, revision } = this;
    if (this.theirs) return;
    if (text === this.savedText && !this.failed) return this.settle();
    try {
      const reply = await fetch(this.url, {
        method: "POST",
        headers: { "Content-Type": "application/json", "X-CSRFToken": csrfToken(), "HX-Request": "true" },
        body: JSON.stringify({ text, revision }),
        signal: AbortSignal.timeout(10000),
      });
      const type = reply.headers.get("Content-Type") ?? "";
      if (!type.includes("json")) return this.fail(type.includes("text/plain") ? await reply.text() : "The server failed.");
      const stored = await reply.json();
      // A save whose reply was lost may have arrived. That is this tab's own text, and no conflict.
      if (!reply.ok && !this.unconfirmed?.has(stored.text)) return this.conflict(stored);
      Object.assign(this, { revision: stored.revision, savedText: stored.text ?? text, failed: false, unconfirmed: null });
      this.settle();
    } catch {
      (this.unconfirmed ??= new Set()).add(text);
      this.fail("The server cannot be reached.");
    }
  }

  settle() {
    this.keepLocally();
    if (this.text !== this.savedText) this.saveIn(PAUSE_MS);
    else if (this.status.textContent) this.report("Draft saved");
  }

  fail(reason) {
    this.failed = true;
    this.keepLocally(); // Again, in case a page that has since closed took this copy up.
    const kept = this.state === "lost" ? "Keep this page open." : "Your answer is kept in this browser.";
    this.report(`Not saved. ${reason} ${kept}`, true);
    this.saveIn(RETRY_MS);
  }

  conflict(theirs) {
    this.theirs = theirs;
    this.conflictNotice.hidden = false;
    bringIntoView(this.conflictNotice);
    this.report("Not saved", true);
  }

  resolve(text) {
    Object.assign(this, { revision: this.theirs.revision, savedText: this.theirs.text, theirs: null, failed: false });
    this.conflictNotice.hidden = true;
    this.show(text);
    this.change(text);
  }

  report(message, failed = false) {
    this.status.textContent = message;
    this.status.classList.toggle("failed", failed);
  }

  keepLocally() {
    if (this.text === this.savedText) this.copies.drop();
    else this.isKept = this.copies.keep(this.text, this.revision);
  }

  // Takes up the newest copy that another page left, whether that was this tab before a reload or one that closed.
  recover() {
    const newest = this.unsavedCopies()[0];
    if (newest) this.takeUp(newest);
    this.offerNextCopy();
  }

  unsavedCopies() {
    const all = this.copies.others();
    for (const copy of all) if (copy.text === this.savedText) this.copies.drop(copy.key);
    return all.filter((copy) => copy.text !== this.savedText && copy.text !== this.text);
  }

  takeUp(copy, revision = copy.revision) {
    this.revision = revision;
    this.show(copy.text);
    this.change(copy.text);
    if (this.isKept) this.copies.drop(copy.key);
  }

  offerNextCopy() {
    this.offered = this.unsavedCopies()[0];
    this.copyNotice.hidden = !this.offered;
    this.copyNotice.querySelector("pre").textContent = this.offered?.text ?? "";
    if (this.offered) bringIntoView(this.copyNotice);
  }

  decideOnCopy(wanted) {
    if (wanted) this.takeUp(this.offered, this.revision);
    else this.copies.drop(this.offered.key);
    this.offerNextCopy();
  }
}
