// The answer editor: a form and a JSON tab that stay in step, and a control on each record that cites it.
import { choose, chosen, format, inWords, parse } from "./answer.js";
import { Draft } from "./draft.js";
import { bringIntoView, closeDrawer, summarise } from "./drawer.js";
import { countSigns } from "./integrity.js";
import { citesOf, currentMessage, focusCitesOf, goTo, isInView, offerCites, records, step } from "./packet.js";
import { reportPresence } from "./presence.js";
import { forgetProblem } from "./problem.js";
import { enableShortcuts } from "./shortcuts.js";
import { NO_ANSWER, showFailure } from "./site.js";

const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

const data = JSON.parse(byId("editor-data").textContent);
const editor = byId("editor");
const box = byId("answer");
const fieldsets = all("[data-decision]");
const decisionIds = fieldsets.map((fieldset) => fieldset.dataset.decision);
const projects = Object.fromEntries(fieldsets.map(({ dataset }) => [dataset.decision, dataset.project]));
const idInputs = all("[data-field] input");
// Several of a memory's items may name one record.
const recordsById = new Map(records.map((record) => [record.dataset.record, []]));
for (const record of records) recordsById.get(record.dataset.record).push(record);
const offered = {
  selected_option_id: data.options,
  decisive_premise_ids: data.premises,
  unresolved_premise_ids: data.premises,
  evidence_ids: [],
};
// The option that each decision had when DEFER cleared it. An arrow key can pass over DEFER by accident.
const optionBeforeDefer = {};
// The answer's earlier texts, for Undo.
let earlier = [];
let activeDecision = decisionIds[0];
let pointerIsDown = false;
let isSending = false;
// A whole thread has thousands of records, so only the controls that change are touched.
let pressedCites = [];
let citesAreUsable = true;

const partOf = (answer, decisionId) => answer?.decisions.find((part) => part.decision_id === decisionId);
const decisionOf = (element) => element.closest("[data-decision]").dataset.decision;

// Drawing

function render() {
  const { answer, problem } = parse(box.value, decisionIds);
  byId("doubt")?.replaceChildren();
  byId("json-problem").textContent = problem ?? "";
  byId("form-unusable").hidden = !problem;
  if (byId("scored-answer")) byId("answer-changed").hidden = box.value === byId("scored-answer").textContent;
  for (const fieldset of fieldsets) {
    const part = partOf(answer, fieldset.dataset.decision);
    fieldset.disabled = !part;
    for (const radio of all("[type=radio]", fieldset)) radio.checked = radio.value === part?.action;
    for (const row of all("[data-field]", fieldset)) renderChips(row, part ? chosen(part, row.dataset.field) : []);
  }
  renderCites(answer);
  summarise(decisionIds.map((id) => ({ project: projects[id], part: partOf(answer, id) })));
}

function renderCites(answer) {
  for (const button of pressedCites) button.setAttribute("aria-pressed", false);
  pressedCites = (answer?.decisions ?? []).flatMap((part) => {
    const cited = part.evidence_ids.flatMap((id) => recordsById.get(id) ?? []);
    return cited.map((record) => citesOf(record)[decisionIds.indexOf(part.decision_id)]);
  });
  for (const button of pressedCites) button.setAttribute("aria-pressed", true);
  if (citesAreUsable === Boolean(answer)) return;
  citesAreUsable = Boolean(answer);
  for (const button of [...all("[data-cites]"), ...byId("cite-buttons").content.children]) button.disabled = !citesAreUsable;
}

// Chips are kept rather than rebuilt, so that the keyboard's focus stays where it is.
function renderChips(row, picked) {
  const holder = row.querySelector(".chips");
  const isEvidence = row.dataset.field === "evidence_ids";
  const ids = new Set([...offered[row.dataset.field], ...picked]);
  for (const chip of [...holder.children]) {
    if (ids.delete(chip.dataset.id)) continue;
    if (chip.contains(document.activeElement)) row.querySelector(".ids").focus({ preventScroll: true });
    chip.remove();
  }
  for (const id of ids) {
    const chip = isEvidence ? evidenceChip(id, projects[decisionOf(row)]) : newButton("chip", id);
    chip.dataset.id = id;
    holder.append(chip);
  }
  if (!isEvidence) for (const chip of holder.children) chip.setAttribute("aria-pressed", picked.includes(chip.dataset.id));
}

function evidenceChip(id, project) {
  const chip = Object.assign(document.createElement("span"), { className: "evidence" });
  chip.append(newButton("go", id, `Go to ${id}`), newButton("remove", "×", `Remove ${id} from the evidence for ${project}`));
  return chip;
}

function newButton(className, textContent, label) {
  const button = Object.assign(document.createElement("button"), { type: "button", className, textContent });
  if (label) button.setAttribute("aria-label", (button.title = label));
  return button;
}

function show(text) {
  box.value = text;
  // A typed id is added as its field loses focus. Drawing its chip in mid-click would move the button being clicked.
  if (pointerIsDown) document.addEventListener("pointerup", () => setTimeout(render), { once: true });
  else render();
}

// Says what a key or a button has just done.
function announce(message, canUndo = false) {
  byId("last-change").textContent = message;
  byId("undo").hidden = !canUndo;
}

function reportSave(message, failed = false) {
  byId("draft-status").textContent = message;
  byId("draft-status").classList.toggle("failed", failed);
}

function askAbout(otherText) {
  const notice = byId("draft-conflict");
  const isNew = notice.hidden;
  notice.hidden = otherText === undefined;
  if (notice.hidden) return;
  byId("this-answer").textContent = inWords(draft.text, projects);
  byId("other-answer").textContent = inWords(otherText, projects);
  if (isNew) bringIntoView(notice);
}

function focusOn(element) {
  bringIntoView(element);
  element.focus({ preventScroll: true });
}

function selectTab(selected) {
  for (const tab of all("[role=tab]")) {
    tab.setAttribute("aria-selected", tab === selected);
    tab.tabIndex = tab === selected ? 0 : -1;
    byId(tab.getAttribute("aria-controls")).hidden = tab !== selected;
  }
}

function activate(decisionId) {
  activeDecision = decisionId;
  for (const fieldset of fieldsets) fieldset.classList.toggle("active", fieldset.dataset.decision === decisionId);
  focusCitesOf(decisionIds.indexOf(decisionId));
}

// Editing

// `change` alters one decision's part of the answer, and may return a few words on what it did.
function edit(decisionId, change) {
  const { answer } = parse(box.value, decisionIds);
  if (!answer || isSending) return render();
  const said = change(partOf(answer, decisionId));
  activate(decisionId);
  replaceText(format(answer), said && `${projects[decisionId]}: ${said}.`);
}

function replaceText(text, said) {
  if (text !== box.value) earlier.push(box.value);
  announce(said ?? "", Boolean(said) && text !== box.value);
  show(text);
  saveDraft();
}

function undo() {
  if (isSending || !earlier.length) return;
  show(earlier.pop());
  saveDraft();
  announce("Undone.", earlier.length > 0);
}

// The draft also holds any id that is typed but not yet entered.
function saveDraft() {
  const { answer } = parse(box.value, decisionIds);
  const unentered = idInputs.filter((input) => input.value.trim());
  if (!answer || !unentered.length) return draft.change(box.value);
  for (const input of unentered) addTypedTo(partOf(answer, decisionOf(input)), input);
  draft.change(format(answer));
}

// For text that comes from elsewhere, and takes the place of all that is on the page.
function replaceAnswer(text, said) {
  for (const input of idInputs) input.value = "";
  replaceText(text, said);
}

function toggle(decisionId, field, id) {
  edit(decisionId, (part) => {
    const isWanted = !chosen(part, field).includes(id);
    choose(part, field, id, isWanted);
    if (field === "evidence_ids") return isWanted ? `cited ${id}` : `no longer cites ${id}`;
  });
}

function setAction(decisionId, action) {
  edit(decisionId, (part) => {
    if (action === "DEFER") {
      if (part.action !== "DEFER") optionBeforeDefer[decisionId] = part.selected_option_id;
      part.selected_option_id = null;
    } else if (part.action === "DEFER") {
      part.selected_option_id ??= optionBeforeDefer[decisionId] ?? null;
    }
    const before = part.action;
    part.action = action;
    return before && before !== action ? `${before} changed to ${action}` : action;
  });
}

function nextOption(part) {
  part.selected_option_id = data.options[data.options.indexOf(part.selected_option_id) + 1] ?? null;
  return part.selected_option_id === null ? "no option" : `option ${part.selected_option_id}`;
}

function addTypedTo(part, input) {
  const typed = input.value.trim();
  const { field } = input.closest("[data-field]").dataset;
  const known = [...offered[field], ...recordsById.keys()];
  const asKnown = (id) => (known.includes(id) ? id : known.find((other) => other.toLowerCase() === id.toLowerCase()));
  const ids = asKnown(typed) || field === "selected_option_id" ? [typed] : typed.split(/[\s,]+/);
  for (const id of ids.filter(Boolean)) choose(part, field, asKnown(id) ?? id, true);
}

function addTyped(input) {
  if (!input.value) return;
  edit(decisionOf(input), (part) => {
    addTypedTo(part, input);
    input.value = "";
  });
}

// A key never acts on a message that the reader cannot see. It brings that message back first.
function isCurrentInView() {
  if (isInView(currentMessage())) return true;
  goTo(currentMessage());
  announce("This is the marked message. Press the key again to cite it.");
  return false;
}

function citeCurrent() {
  if (!currentMessage()) return announce("No message is marked. Press j, or search with /.");
  if (!isCurrentInView()) return;
  const id = currentMessage().dataset.record;
  if (id) toggle(activeDecision, "evidence_ids", id);
  else announce("This message has no id, so it cannot be cited.");
}

function goToEvidence(id) {
  if (!recordsById.has(id)) return announce(`The packet has no record ${id}.`);
  closeDrawer();
  goTo(recordsById.get(id)[0]);
}

function focusField(field) {
  selectTab(byId("form-tab"));
  focusOn(fieldsets[decisionIds.indexOf(activeDecision)].querySelector(`[data-field=${field}] :is(button, input)`));
}

for (const fieldset of fieldsets) {
  const decisionId = fieldset.dataset.decision;
  fieldset.addEventListener("focusin", () => activate(decisionId));
  fieldset.addEventListener("click", ({ target }) => {
    activate(decisionId);
    const id = target.closest("[data-id]")?.dataset.id;
    if (target.matches(".go")) goToEvidence(id);
    else if (target.matches(".chip, .remove")) toggle(decisionId, target.closest("[data-field]").dataset.field, id);
  });
  fieldset.addEventListener("change", ({ target }) => (target.type === "radio" ? setAction(decisionId, target.value) : addTyped(target)));
  fieldset.addEventListener("input", ({ target }) => target.type === "text" && saveDraft());
  fieldset.addEventListener("keydown", (event) => {
    if (!event.target.matches("input")) return;
    if (event.key === "Escape") event.target.closest(".ids")?.focus(); // The shortcuts work again from there.
    if (event.key !== "Enter") return;
    event.preventDefault(); // Enter in a field must not send an answer that may be final.
    if (event.target.type === "text") addTyped(event.target);
  });
}

for (const type of ["pointerdown", "pointerup", "pointercancel"]) {
  document.addEventListener(type, () => (pointerIsDown = type === "pointerdown"), true);
}

byId("records").addEventListener("focusin", ({ target }) => target.dataset.cites && activate(target.dataset.cites));
byId("records").addEventListener("keydown", (event) => {
  if (event.target.dataset.cites && [" ", "Enter"].includes(event.key) && !event.ctrlKey && !event.metaKey && !isCurrentInView()) event.preventDefault();
});
byId("records").addEventListener("click", ({ target }) => {
  if (target.dataset.cites) toggle(target.dataset.cites, "evidence_ids", target.closest("[data-record]").dataset.record);
});

box.addEventListener("input", () => {
  earlier = []; // The browser's own undo serves the box.
  announce("");
  render();
  saveDraft();
});

byId("undo").addEventListener("click", undo);
byId("reset-answer").addEventListener("click", () => isSending || replaceAnswer(data.blank, "The answer is cleared."));
byId("skip-to-answer").addEventListener("click", (event) => {
  event.preventDefault();
  focusOn(editor.querySelector("[role=tab][aria-selected=true]"));
});

for (const [id, takesOther] of [["take-other", true], ["keep-this", false]]) {
  byId(id).addEventListener("click", () => {
    if (isSending) return;
    draft.choose(takesOther ? draft.rival.text : draft.text);
    if (takesOther) replaceAnswer(draft.text, "This is now the other answer.");
    if (byId("draft-conflict").hidden) focusOn(editor);
  });
}

for (const tab of all("[role=tab]")) {
  tab.addEventListener("click", () => selectTab(tab));
  tab.addEventListener("keydown", ({ key }) => {
    if (key !== "ArrowLeft" && key !== "ArrowRight") return;
    const other = tab.nextElementSibling ?? tab.previousElementSibling;
    selectTab(other);
    other.focus();
  });
}

enableShortcuts({
  submit: () => isSending || editor.requestSubmit(byId("send")),
  undo,
  actions: {
    1: () => activate(decisionIds[0]),
    2: () => activate(decisionIds[1]),
    a: () => setAction(activeDecision, "RETAIN"),
    s: () => setAction(activeDecision, "REVISE"),
    d: () => setAction(activeDecision, "DEFER"),
    o: () => edit(activeDecision, nextOption),
    p: () => focusField("decisive_premise_ids"),
    u: () => focusField("unresolved_premise_ids"),
    "/": () => {
      byId("find").focus();
      byId("find").select();
    },
    j: () => step(1),
    k: () => step(-1),
    x: citeCurrent,
    z: undo,
  },
});

// Sending

// The answer cannot change while it is on its way, so the one that is stored is the one that the page shows.
function setSending(isOnItsWay) {
  isSending = isOnItsWay;
  editor.setAttribute("aria-busy", isOnItsWay);
  for (const input of [box, ...idInputs, ...all("#problem")]) input.readOnly = isOnItsWay;
}

editor.addEventListener("htmx:confirm", (event) => {
  idInputs.forEach(addTyped);
  if (!isSending && draft.maySubmit()) return (editor.elements.version.value = JSON.stringify(draft.version));
  event.preventDefault();
  if (!isSending) focusOn(byId("draft-conflict"));
});
editor.addEventListener("htmx:beforeRequest", () => {
  setSending(true);
  draft.flush();
});
editor.addEventListener("htmx:beforeOnLoad", (event) => {
  const { xhr } = event.detail;
  if (xhr.getResponseHeader("HX-Redirect")) {
    draft.end();
    forgetProblem();
  } else if (xhr.getResponseHeader("Content-Type")?.includes("json")) {
    event.preventDefault(); // The server holds a newer draft, and has sent that.
    draft.receive(JSON.parse(xhr.responseText));
    focusOn(byId("draft-conflict"));
  }
});
editor.addEventListener("htmx:afterRequest", ({ detail }) => detail.xhr.getResponseHeader("HX-Redirect") || setSending(false));

byId("doubt")?.addEventListener("htmx:afterSwap", () => focusOn(byId("doubt")));
byId("result").addEventListener("htmx:afterSwap", () => {
  render();
  const heading = byId("key-title") && !byId("result").dataset.revealed ? byId("key-title") : byId("score-title");
  if (byId("key-title")) byId("result").dataset.revealed = "yes";
  if (!heading) return;
  bringIntoView(heading.parentElement);
  heading.focus({ preventScroll: true });
});

for (const form of all("[data-leaves-trial]")) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    await draft.flush();
    // Without the server, leaving would put the browser's error page in the trial's place.
    if (!(await fetch("/healthz").catch(() => null))?.ok) return showFailure(NO_ANSWER);
    if (form.elements.pause) form.elements.pause.value = draft.state;
    form.submit();
  });
}

if (byId("key-title")) byId("result").dataset.revealed = "yes";
for (const control of all("#how-to-cite, [role=tablist], #reset-answer")) control.hidden = false;
offerCites();
const draft = new Draft({ url: editor.dataset.draftUrl, stored: data.draft, report: reportSave, ask: askAbout });
activate(activeDecision);
show(draft.text);
selectTab(byId(parse(box.value, decisionIds).answer ? "form-tab" : "json-tab"));
draft.start();
if (data.counts) {
  const changed = (counts) => (editor.elements.counts.value = JSON.stringify(counts));
  countSigns({ trial: editor.dataset.draftUrl, stored: data.counts, editor, changed });
}
reportPresence(editor.dataset.presenceUrl, data.pingSeconds, editor.elements.counts);
