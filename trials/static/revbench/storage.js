// What a reader has typed and the server may not have yet, kept in this browser. Each key begins with a trial's address.

const TRIAL = /^\/read\/([0-9a-f-]{36})\//;
// A saved draft is kept this long, for a page that was already loading when it was saved.
const SAVED_LIFE_MS = 60 * 1000;

// Returns false if storage is full or turned off.
export function keep(key, value) {
  try {
    localStorage.setItem(key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

// Each value whose key begins with `prefix`, with its key added.
export function kept(prefix) {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(prefix));
    return keys.map((key) => ({ ...JSON.parse(localStorage.getItem(key)), key })).filter(({ text }) => typeof text === "string");
  } catch {
    return [];
  }
}

export function forget(entries) {
  for (const { key } of entries) localStorage.removeItem(key);
}

// Deletes the text of trials that have ended or were erased. It needs no sign-in, since an erased person has none.
export async function forgetEnded() {
  forget(kept("/read/").filter(({ saved, at }) => saved && Date.now() - at > SAVED_LIFE_MS));
  const trialOf = ({ key }) => key.match(TRIAL)?.[1];
  const trials = [...new Set(kept("/read/").map(trialOf))].filter(Boolean).slice(0, 50);
  if (!trials.length) return;
  const reply = await fetch(`/read/ended/?${new URLSearchParams(trials.map((id) => ["trial", id]))}`);
  const { answered, ended } = await reply.json();
  forget(ended.flatMap((id) => kept(`/read/${id}/`)));
  forget(answered.flatMap((id) => kept(`/read/${id}/draft/`)));
}
