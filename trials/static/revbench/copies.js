// Copies of an answer that the server does not have yet, kept in this browser.
// Each open page has a copy of its own, so that no tab can write over or delete what another has typed.

export class Copies {
  constructor(trial) {
    this.trial = trial;
    this.ownKey = `${trial}#${Math.random().toString(36).slice(2)}`;
  }

  // Returns false if storage is full or turned off.
  keep(text, revision) {
    try {
      localStorage.setItem(this.ownKey, JSON.stringify({ text, revision, at: Date.now() }));
      return true;
    } catch {
      return false;
    }
  }

  drop(key = this.ownKey) {
    try {
      localStorage.removeItem(key);
    } catch {
      // Storage is turned off, so there is no copy.
    }
  }

  // Those that other pages have left for this trial, newest first.
  others() {
    try {
      return Object.keys(localStorage)
        .filter((key) => key.startsWith(this.trial) && key !== this.ownKey)
        .map((key) => ({ at: 0, ...JSON.parse(localStorage.getItem(key)), key }))
        .sort((one, other) => other.at - one.at);
    } catch {
      return [];
    }
  }
}
