// Takes a file through its columns and its cost to a running job. admin.js has `act` and `attempt`.
const [form, picker, columns, estimate, start] =
  ["order", "file", "columns", "estimate", "start"].map((id) => document.getElementById(id));
const MAIN_HEADING = /^(q|keywords?|query|top queries|search term|url|address)$/i;
const OWN_HEADING = /^(tag[.:].+|id|priority|endpoint|gl|hl)$/i;

function choice(heading, target) {
  const [label, input] = [document.createElement("label"), document.createElement("input")];
  Object.assign(input, { value: target, placeholder: "not sent" });
  input.setAttribute("list", "targets");
  input.dataset.heading = heading;
  label.append(heading, input);
  return label;
}

async function showColumns() {
  const [file] = picker.files;
  columns.replaceChildren();
  const headings = file ? (await (await act("columns", { file: file.name }, file)).json()).columns : [];
  const [main, field] = [headings.find((it) => MAIN_HEADING.test(it)), form.endpoint.selectedOptions[0]?.dataset.field];
  columns.replaceChildren(...headings.map((it) => choice(it, it === main ? field : OWN_HEADING.test(it) ? it.toLowerCase() : "")));
  document.getElementById("choosing").hidden = headings.length === 0;
}

async function submit(dry_run) {
  const order = { dry_run, map: {}, keep: columns.children.length > 0 && document.getElementById("keep").value !== "" };
  for (const { name, type, value } of form.querySelectorAll("[name]")) {
    if (value.trim()) order[name] = type === "number" ? Number(value) : value.trim();
  }
  for (const { dataset, value } of columns.querySelectorAll("input")) {
    if (value.trim()) order.map[dataset.heading] = value.trim();
  }
  if (columns.children.length > 0 && Object.keys(order.map).length === 0) throw new Error("Choose at least one column to send.");
  const [file] = picker.files;
  const answer = await (await act("submit", { file: file.name, order: JSON.stringify(order) }, file)).json();
  const tasks = `${answer.tasks} task${answer.tasks === 1 ? "" : "s"}.`;
  const sentences = [tasks, ...answer.notes, ...(answer.verdict === "admitted" ? [] : [`The verdict would be: ${answer.message}`])];
  estimate.replaceChildren(...sentences.map((textContent) => Object.assign(document.createElement("p"), { textContent })));
  start.hidden = answer.verdict === "refused";
  if (answer.started) location.href = `job?${new URLSearchParams({ name: answer.job })}`;
}

// What is started is always what was priced.
form.addEventListener("input", () => {
  start.hidden = true;
  estimate.replaceChildren();
});
picker.addEventListener("change", () => attempt(document.getElementById("price"), showColumns));
form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(event.submitter, () => submit(true));
});
start.addEventListener("click", () => attempt(start, () => submit(false)));
