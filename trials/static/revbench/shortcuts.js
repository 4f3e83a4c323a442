// Single keys for the answer form. They can be turned off, since speech input and screen readers type letters.

const SETTING = "revbench-shortcuts";

export function enableShortcuts({ actions, submit }) {
  const enabled = document.getElementById("shortcuts-on");
  try {
    enabled.checked = localStorage.getItem(SETTING) !== "off";
    enabled.addEventListener("change", () => localStorage.setItem(SETTING, enabled.checked ? "on" : "off"));
  } catch {
    // Storage is turned off, so the setting lasts for this page.
  }
  document.addEventListener("keydown", (event) => {
    const modified = event.ctrlKey || event.metaKey;
    const typing = event.target.matches("textarea, select, [type=text], [type=search]");
    const inAnotherForm = event.target.form && event.target.form.id !== "editor";
    const action = modified ? event.key === "Enter" && !inAnotherForm && submit : enabled.checked && !typing && actions[event.key];
    if (!action || event.altKey || (modified && event.repeat)) return;
    event.preventDefault();
    action();
  });
}
