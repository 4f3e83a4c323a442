// Single keys for the answer form. They can be turned off, since speech input and screen readers type letters.

const SETTING = "revbench-shortcuts";

export function enableShortcuts({ actions, submit, undo }) {
  const enabled = document.getElementById("shortcuts-on");
  try {
    enabled.checked = localStorage.getItem(SETTING) !== "off";
    enabled.addEventListener("change", () => localStorage.setItem(SETTING, enabled.checked ? "on" : "off"));
  } catch {
    // Storage is turned off, so the setting lasts for this page.
  }

  function actionFor({ key, target, ctrlKey, metaKey, shiftKey, repeat }) {
    const typing = target.matches("textarea, select, [type=text], [type=search], #find-results *");
    if (!ctrlKey && !metaKey) return enabled.checked && !typing && actions[key];
    if (key === "z") return !typing && !shiftKey && undo;
    const inAnotherForm = target.form && target.form.id !== "editor";
    return key === "Enter" && !inAnotherForm && !repeat && submit;
  }

  document.addEventListener("keydown", (event) => {
    const action = !event.altKey && actionFor(event);
    if (!action) return;
    event.preventDefault();
    action();
  });
}
