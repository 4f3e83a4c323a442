// The answer's text is the single source of truth. These functions read it and write it back.

const ACTIONS = ["RETAIN", "REVISE", "DEFER"];
const LISTS = ["decisive_premise_ids", "unresolved_premise_ids", "evidence_ids"];

// Returns { answer } if the form can show the text, and { problem } if not. An action is null until it is chosen.
export function parse(text, decisionIds) {
  let answer;
  try {
    answer = JSON.parse(text.trim().replace(/^(`{3,10}|~{3,10})[ \t]*[\w+-]{0,20}(.*)\1$/s, "$2"));
  } catch (error) {
    return { problem: `Not valid JSON: ${error.message}` };
  }
  const problem = shapeProblem(answer, decisionIds);
  return problem ? { problem } : { answer };
}

function shapeProblem(answer, decisionIds) {
  if (!Array.isArray(answer?.decisions)) return 'The answer needs a "decisions" list.';
  const given = answer.decisions.map((part) => part?.decision_id);
  if (given.length !== decisionIds.length || !decisionIds.every((id) => given.includes(id))) {
    return `"decisions" needs one entry each for ${decisionIds.join(" and ")}.`;
  }
  const isText = (value) => typeof value === "string";
  for (const part of answer.decisions) {
    const list = LISTS.find((name) => !Array.isArray(part[name]) || !part[name].every(isText));
    if (part.action !== null && !ACTIONS.includes(part.action)) return `${part.decision_id}: "action" must be one of ${ACTIONS.join(", ")}.`;
    if (part.selected_option_id !== null && !isText(part.selected_option_id)) {
      return `${part.decision_id}: "selected_option_id" must be text or null.`;
    }
    if (list) return `${part.decision_id}: "${list}" must be a list of ids in quotes.`;
  }
  return null;
}

// Indented JSON with each list of ids on one line. A string cannot hold a raw line break, so this is safe.
export function format(answer) {
  const listOfText = /\[\n\s*((?:"(?:[^"\\]|\\.)*",?\n\s*)+)\]/g;
  return JSON.stringify(answer, null, 2).replace(listOfText, (_, items) => `[${items.trim().replace(/\n\s*/g, " ")}]`);
}

// For setting two answers side by side. `projects` has each decision's project. A malformed answer stays as it is.
export function inWords(text, projects) {
  const { answer } = parse(text, Object.keys(projects));
  if (!answer) return text || "(empty)";
  const names = { selected_option_id: "Option", decisive_premise_ids: "Decisive", unresolved_premise_ids: "Unresolved", evidence_ids: "Evidence" };
  const lines = (part) => [
    `${projects[part.decision_id]}: ${part.action ?? "no action"}`,
    ...Object.keys(names).filter((field) => chosen(part, field).length).map((field) => `  ${names[field]}: ${chosen(part, field).join(", ")}`),
  ];
  return answer.decisions.flatMap(lines).join("\n");
}

export function chosen(part, field) {
  return LISTS.includes(field) ? part[field] : [part[field]].filter((id) => id !== null);
}

export function choose(part, field, id, wanted) {
  if (!LISTS.includes(field)) part[field] = wanted ? id : null;
  else part[field] = [...part[field].filter((other) => other !== id), ...(wanted ? [id] : [])];
}
