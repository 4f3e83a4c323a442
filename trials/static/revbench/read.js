// The answer editor: a form and a JSON tab that stay in step, and a control on each record that cites it.
import { choose, chosen, format, parse } from "./answer.js";
import { Draft } from "./draft.js";
import { bringIntoView, summarise } from "./drawer.js";
import { countSigns } from "./integrity.js";
import { reportPresence } from "./presence.js";
import { enableShortcuts } from "./shortcuts.js";

const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

const data = JSON.parse(byId("editor-data").textContent);
const editor = byId("editor");
const box = byId("answer");
const fieldsets = all("[data-decision]");
const decisionIds = fieldsets.map((fieldset) => fieldset.dataset.decision);
const records = all("[data-record]");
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
let activeDecision = decisionIds[0];
let pointerIsDown = false;
// A whole thread has thousands of records, so only the controls that change are touched.
let pressedCites = [];
let citesAreUsable = true;

const partOf = (answer, decisionId) => answer?.decisions.find((part) => part.decision_id === decisionId);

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
  summarise(fieldsets.map(({ dataset }) => ({ project: dataset.project, part: partOf(answer, dataset.decision) })));
}

function renderCites(answer) {
  for (const button of pressedCites) button.setAttribute("aria-pressed", false);
  pressedCites = (answer?.decisions ?? []).flatMap((part) => {
    const cited = part.evidence_ids.flatMap((id) => recordsById.get(id) ?? []);
    return cited.map((record) => all("[data-cites]", record)[decisionIds.indexOf(part.decision_id)]);
  });
  for (const button of pressedCites) button.setAttribute("aria-pressed", true);
  if (citesAreUsable === Boolean(answer)) return;
  citesAreUsable = Boolean(answer);
  for (const button of all("[data-cites]")) button.disabled = !citesAreUsable;
}

// Chips are kept rather than rebuilt, so that the keyboard's focus stays where it is.
function renderChips(row, picked) {
  const holder = row.querySelector(".chips");
  const ids = new Set([...offered[row.dataset.field], ...picked]);
  for (const chip of all(".chip", holder)) {
    if (ids.delete(chip.value)) continue;
    if (chip === document.activeElement) row.querySelector("input").focus();
    chip.remove();
  }
  for (const id of ids) {
    holder.append(Object.assign(document.createElement("button"), { type: "button", className: "chip", value: id, textContent: id }));
  }
  for (const chip of holder.children) chip.setAttribute("aria-pressed", picked.includes(chip.value));
}

function show(text) {
  box.value = text;
  // A typed id is added as its field loses focus. Drawing its chip in mid-click would move the button being clicked.
  if (pointerIsDown) document.addEventListener("pointerup", () => setTimeout(render), { once: true });
  else render();
}

function edit(decisionId, change) {
  const { answer } = parse(box.value, decisionIds);
  if (!answer) return;
  change(partOf(answer, decisionId));
  activate(decisionId);
  show(format(answer));
  saveDraft();
}

// The draft also holds any id that is typed but not yet entered.
function saveDraft() {
  const { answer } = parse(box.value, decisionIds);
  const unentered = all("[data-field] input").filter((input) => input.value.trim());
  if (!answer || !unentered.length) return draft.change(box.value);
  for (const input of unentered) addTypedTo(partOf(answer, decisionOf(input)), input);
  draft.change(format(answer));
}

// For text that comes from elsewhere, and takes the place of all that is on the page.
function replaceAnswer(text) {
  for (const input of all("[data-field] input")) input.value = "";
  show(text);
}

function toggle(decisionId, field, id) {
  edit(decisionId, (part) => choose(part, field, id, !chosen(part, field).includes(id)));
}

function setAction(decisionId, action) {
  edit(decisionId, (part) => {
    if (action === "DEFER") {
      if (part.action !== "DEFER") optionBeforeDefer[decisionId] = part.selected_option_id;
      part.selected_option_id = null;
    } else if (part.action === "DEFER") {
      part.selected_option_id ??= optionBeforeDefer[decisionId] ?? null;
    }
    part.action = action;
  });
}

function nextOption(part) {
  part.selected_option_id = data.options[data.options.indexOf(part.selected_option_id) + 1] ?? null;
}

function moveToRecord(step) {
  const shown = records.filter((record) => !record.closest(".message").hidden);
  const next = shown[shown.indexOf(byId("records").querySelector(".pointed")) + step];
  if (next) focusRecord(next);
}

function focusRecord(record) {
  all("[data-cites]", record)[decisionIds.indexOf(activeDecision)].focus();
  pointAt(record);
}

// Marks the record that j, k and x start from.
function pointAt(pointed) {
  byId("records").querySelector(".pointed")?.classList.remove("pointed");
  pointed.classList.add("pointed");
}

function workOn(decisionId) {
  activate(decisionId);
  const focused = document.activeElement.closest("[data-record]");
  if (focused) focusRecord(focused);
}

function focusField(field) {
  const control = fieldsets[decisionIds.indexOf(activeDecision)].querySelector(`[data-field=${field}] :is(button, input)`);
  bringIntoView(control);
  control.focus();
}

function activate(decisionId) {
  activeDecision = decisionId;
  for (const fieldset of fieldsets) fieldset.classList.toggle("active", fieldset.dataset.decision === decisionId);
}

function recordOf(element) {
  return element.closest("[data-record]")?.dataset.record;
}

function decisionOf(element) {
  return element.closest("[data-decision]").dataset.decision;
}

function addTypedTo(part, input) {
  const typed = input.value.trim();
  const { field } = input.closest("[data-field]").dataset;
  const known = [...offered[field], ...recordsById.keys()];
  const ids = known.includes(typed) ? [typed] : typed.split(/[\s,]+/).filter(Boolean);
  for (const id of ids) choose(part, field, id, true);
}

function addTyped(input) {
  if (!input.value) return;
  edit(decisionOf(input), (part) => {
    addTypedTo(part, input);
    input.value = "";
  });
}

function selectTab(selected) {
  for (const tab of all("[role=tab]")) {
    tab.setAttribute("aria-selected", tab === selected);
    tab.tabIndex = tab === selected ? 0 : -1;
    byId(tab.getAttribute("aria-controls")).hidden = tab !== selected;
  }
}

for (const fieldset of fieldsets) {
  const decisionId = fieldset.dataset.decision;
  fieldset.addEventListener("focusin", () => activate(decisionId));
  fieldset.addEventListener("click", ({ target }) => {
    activate(decisionId);
    if (target.matches(".chip")) toggle(decisionId, target.closest("[data-field]").dataset.field, target.value);
  });
  fieldset.addEventListener("change", ({ target }) => {
    if (target.type !== "radio") return addTyped(target);
    setAction(decisionId, target.value);
  });
  fieldset.addEventListener("input", ({ target }) => target.type === "text" && saveDraft());
  fieldset.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !event.target.matches("input")) return;
    event.preventDefault(); // Enter in a field must not send an answer that may be final.
    if (event.target.type === "text") addTyped(event.target);
  });
}

for (const type of ["pointerdown", "pointerup", "pointercancel"]) {
  document.addEventListener(type, () => (pointerIsDown = type === "pointerdown"), true);
}

byId("records").addEventListener("focusin", ({ target }) => {
  const record = target.closest("[data-record]");
  if (record) pointAt(record);
  if (target.dataset.cites) activate(target.dataset.cites);
});
byId("records").addEventListener("click", ({ target }) => {
  const record = target.closest("[data-record]");
  if (record) pointAt(record);
  if (target.dataset.cites) toggle(target.dataset.cites, "evidence_ids", record.dataset.record);
});

box.addEventListener("input", () => {
  render();
  saveDraft();
});

byId("reset-answer").addEventListener("click", () => {
  if (!confirm("Replace your answer with the placeholder?")) return;
  replaceAnswer(data.placeholder);
  saveDraft();
});

for (const tab of all("[role=tab]")) {
  tab.addEventListener("click", () => selectTab(tab));
  tab.addEventListener("keydown", ({ key }) => {
    if (key !== "ArrowLeft" && key !== "ArrowRight") return;
    const other = tab.nextElementSibling ?? tab.previousElementSibling;
    selectTab(other);
    other.focus();
  });
}

for (const form of all("[data-leaves-trial]")) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    await draft.flush();
    if (form.elements.pause) form.elements.pause.value = draft.state;
    form.submit();
  });
}

enableShortcuts({
  submit: () => {
    document.activeElement.blur(); // Adds an id that is typed but not yet entered.
    if (!byId("send").disabled) editor.requestSubmit(byId("send"));
  },
  actions: {
    1: () => workOn(decisionIds[0]),
    2: () => workOn(decisionIds[1]),
    a: () => setAction(activeDecision, "RETAIN"),
    s: () => setAction(activeDecision, "REVISE"),
    d: () => setAction(activeDecision, "DEFER"),
    o: () => edit(activeDecision, nextOption),
    p: () => focusField("decisive_premise_ids"),
    u: () => focusField("unresolved_premise_ids"),
    "/": () => byId("find").focus(),
    j: () => moveToRecord(1),
    k: () => moveToRecord(-1),
    x: () => all("#records .pointed").forEach((record) => toggle(activeDecision, "evidence_ids", recordOf(record))),
  },
});

editor.addEventListener("submit", () => draft.flush());
editor.addEventListener("htmx:beforeOnLoad", ({ detail }) => detail.xhr.getResponseHeader("HX-Redirect") && draft.finish());
byId("doubt")?.addEventListener("htmx:afterSwap", () => bringIntoView(byId("doubt")));
byId("result").addEventListener("htmx:afterSwap", () => {
  render();
  const heading = byId("key-title") && !byId("result").dataset.revealed ? byId("key-title") : byId("score-title");
  if (byId("key-title")) byId("result").dataset.revealed = "yes";
  if (!heading) return;
  bringIntoView(heading.parentElement);
  heading.focus({ preventScroll: true });
});

if (byId("key-title")) byId("result").dataset.revealed = "yes";
for (const control of all(".cite, #how-to-cite, [role=tablist], #reset-answer")) control.hidden = false;
activate(activeDecision);
show(data.text);
const draft = new Draft({ url: editor.dataset.draftUrl, text: data.text, revision: data.revision, show: replaceAnswer });
selectTab(byId(parse(box.value, decisionIds).answer ? "form-tab" : "json-tab"));
if (data.counts) {
  const changed = (counts) => (editor.elements.counts.value = JSON.stringify(counts));
  countSigns({ trial: editor.dataset.draftUrl, stored: data.counts, editor, changed });
}
reportPresence(editor.dataset.presenceUrl, data.pingSeconds, editor.elements.counts);
