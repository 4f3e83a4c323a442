// On a narrow screen the answer lies in a drawer at the foot of the screen. On a wide one these classes do nothing.

const side = document.getElementById("answer-side");
const handle = document.getElementById("drawer-handle");

function setOpen(isOpen) {
  side.classList.toggle("open", isOpen);
  handle.setAttribute("aria-expanded", isOpen);
  handle.textContent = isOpen ? "Hide the answer" : "Your answer";
}

export const closeDrawer = () => setOpen(false);

export function bringIntoView(element) {
  setOpen(true);
  element.scrollIntoView({ block: "nearest" });
}

// `decisions` holds each project's name, and its part of the answer if that is well formed.
export function summarise(decisions) {
  const lines = decisions.map(({ project, part }) => part && `${project}: ${part.action ?? "no action"}, ${part.evidence_ids.length} cited`);
  const score = document.querySelector("[data-outcome=primary]")?.textContent;
  const said = lines.every(Boolean) ? lines : ["The answer is not well formed."];
  const spans = [...said, ...(score ? [`Last score: ${score}`] : [])].map((text) => Object.assign(document.createElement("span"), { textContent: text }));
  document.getElementById("answer-summary").replaceChildren(...spans);
}

handle.addEventListener("click", () => setOpen(!side.classList.contains("open")));
side.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape" || !handle.offsetParent) return;
  setOpen(false);
  handle.focus();
});
document.getElementById("find").addEventListener("focus", closeDrawer);
side.classList.add("docked");
