// Adds rows to a form's tables, and warns before unsaved edits are lost.

const form = document.querySelector("[data-has-tables]");
let unsaved = Boolean(form.querySelector("[role=alert]"));

for (const button of form.querySelectorAll("[data-adds-to]")) {
  const prefix = button.dataset.addsTo;
  button.addEventListener("click", () => {
    const total = form.elements[`${prefix}-TOTAL_FORMS`];
    const body = document.getElementById(prefix).tBodies[0];
    body.insertAdjacentHTML("beforeend", document.getElementById(`${prefix}-blank`).innerHTML.replaceAll("__prefix__", total.value));
    total.value = body.lastElementChild.cells[0].textContent = body.rows.length;
    body.lastElementChild.querySelector("input").focus();
  });
}

form.addEventListener("input", () => (unsaved = true));
form.addEventListener("submit", () => (unsaved = false));
window.addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
