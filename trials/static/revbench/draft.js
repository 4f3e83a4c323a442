// Saves the answer as it is typed. Until the server has it, a copy stays in this browser.
import { csrfToken } from "./site.js";

const PAUSE_MS = 400;
const RETRY_MS = 3000;

export class Draft {
  // `show` puts text into the editor.
  constructor({ url, text, revision, show }) {
    Object.assign(this, { url, text, savedText: text, revision, show });
    this.status = document.getElementById("draft-status");
    this.conflictNotice = document.getElementById("draft-conflict");
    this.queue = Promise.resolve();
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

  // The final answer has been taken, so there is nothing left to keep.
  finish() {
    Object.assign(this, { savedText: this.text, failed: false, theirs: null });
    this.keepLocally();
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
      this.fail("The server cannot be reached. Your answer is kept in this browser.");
    }
  }

  settle() {
    this.keepLocally();
    if (this.text !== this.savedText) this.saveIn(PAUSE_MS);
    else if (this.status.textContent) this.report("Draft saved");
  }

  fail(reason) {
    this.failed = true;
    this.report(`Not saved. ${reason}`, true);
    this.saveIn(RETRY_MS);
  }

  conflict(theirs) {
    this.theirs = theirs;
    this.conflictNotice.hidden = false;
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
    try {
      if (this.text === this.savedText) localStorage.removeItem(this.url);
      else localStorage.setItem(this.url, JSON.stringify({ text: this.text, revision: this.revision }));
    } catch {
      // Storage is full or turned off. The server's copy is the one that matters.
    }
  }

  recover() {
    let kept = null;
    try {
      kept = JSON.parse(localStorage.getItem(this.url));
    } catch {
      // As above.
    }
    if (!kept || kept.text === this.text) return this.keepLocally();
    this.revision = kept.revision;
    this.show(kept.text);
    this.change(kept.text);
  }
}
