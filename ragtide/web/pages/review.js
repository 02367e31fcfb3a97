// The queue: one item a screen, and each label saved as it is given.

const { run, metric, size, undecided } = JSON.parse(byId("data").textContent);
const nameInput = byId("who").elements.rater;
const skipped = [];
let rater, item, choices = [], given = [], typed = "", busy = false;

async function send(action, more = {}) {
  // A key that is pressed before the next item shows must not label it unseen.
  if (busy) return;
  byId("item").ariaBusy = busy = true;
  const state = await post(`/review/${run}/${action}`, { metric, rater, size, skipped, ...more });
  byId("item").ariaBusy = busy = false;
  given = [];
  if (state) show(state);
  else if (item) showItem();
}

function show(state) {
  const { labelled, total, own, saved, undone } = state;
  item = state.item;
  byId("queue").hidden = false;
  Object.assign(byId("bar"), { max: total, value: labelled });
  const second = item && labelled === total ? " Further labels are second opinions." : "";
  byId("progress").textContent = `${labelled} of ${total} labelled, ${own} by you.${second}`;
  byId("comment").value = undone?.comment ?? "";
  const last = saved ? savedNote(saved) : "undone" in state ? [undone ? `Took back: ${undone.label}` : "Nothing to undo."] : [];
  byId("last").replaceChildren(...last);
  byId("last").hidden = !last.length;
  byId("task").hidden = byId("skip").hidden = !item;
  scrollTo(0, 0);
  if (item) showItem();
  else byId("item").replaceChildren(skipped.length ? "Only items that you skipped are left. Reload to see them." : "You are done.");
  byId("item").focus({ preventScroll: true });
}

function savedNote({ person, judge }) {
  const way = (score) => (score.passed === null ? "" : score.passed ? " (passes)" : " (does not pass)");
  const own = el("p", {}, "Last item, saved: ", el("b", {}, person.label), way(person));
  if (!judge) return [own];
  const said = [judge.label, judge.value.toFixed(2)].filter(Boolean).join(", ");
  return [own, el("p", {}, "The judge said: ", el("b", {}, said), way(judge)), prose(judge.reason ?? "")];
}

function showItem() {
  const passages = item.passages.map((text, place) => {
    const current = item.parts && place === given.length;
    const head = el("b", {}, `[${place + 1}] `, given[place] && el("span", { class: "badge" }, given[place]), " ");
    return el("p", { class: `prose field${current ? " current" : ""}` }, head, text);
  });
  const fields = [
    item.history.length > 0 && field("Earlier turns", item.history.map((t) => prose(`Q: ${t.question}\nA: ${t.answer ?? ""}`))),
    field(item.answerable ? "Question" : "Question, which has no answer", prose(item.question)),
    item.references.length > 0 && field("Reference", item.references.map(prose)),
    item.answer !== null && field("Answer", prose(item.answer || "(empty)")),
    item.reference_contexts.length > 0 && field("Reference passages", item.reference_contexts.map(prose)),
    passages.length > 0 && field("Passages", passages),
  ];
  byId("item").replaceChildren(el("div", { lang: item.language }, fields));
  byId("item").querySelector(".current")?.scrollIntoView({ block: "nearest" });
  byId("ask").textContent = item.ask;
  byId("part").textContent = item.parts ? `Passage ${given.length + 1} of ${item.parts}` : "";
  // A score is its own key.
  const numeric = item.labels.every(([label]) => /^\d+$/.test(label));
  choices = item.labels.map(([label, means], place) => ({ key: numeric ? label : String(place + 1), label, means }));
  if (undecided) choices.push({ key: "X", label: undecided });
  typed = "";
  byId("choices").replaceChildren(...choices.map(buttonOf));
}

function buttonOf({ key, label, means }) {
  const name = label === key ? "" : label.replaceAll("_", " ");
  const button = el("button", {}, el("kbd", {}, key), " ", name, means && el("small", {}, means));
  button.addEventListener("click", () => choose(label));
  return button;
}

function choose(label) {
  if (busy) return;
  given = label === undecided ? [label] : [...given, label];
  if (label !== undecided && given.length < item.parts) showItem();
  else send("label", { subject: item.subject, labels: given, comment: byId("comment").value });
}

function undo() {
  if (busy) return;
  if (given.pop()) showItem();
  else send("undo");
}

function skip() {
  if (busy || !item) return;
  skipped.push(item.subject);
  send("next");
}

/** Where 1 could be the start of 10, it waits for another digit or for Enter. */
function press(key) {
  typed += key === "ENTER" ? "" : key;
  const open = choices.filter((choice) => choice.key.startsWith(typed));
  const exact = open.find((choice) => choice.key === typed);
  if (exact && (open.length === 1 || key === "ENTER")) choose(exact.label);
  else if (open.length) return void (byId("part").textContent = `${typed}: press another digit, or Enter`);
  typed = "";
}

document.addEventListener("keydown", (event) => {
  const key = event.key.toUpperCase();
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.isComposing || !rater) return;
  if (event.target.id === "comment" && (key === "ESCAPE" || (key === "ENTER" && !event.shiftKey))) byId("item").focus();
  else if (event.target.matches("input, textarea")) return;
  else if (key === "U") undo();
  else if (key === "S") skip();
  else if (key === "C") byId("comment").focus();
  else if (item && (/^[\dX]$/.test(key) || (key === "ENTER" && typed))) press(key);
  else return;
  event.preventDefault();
});

function start() {
  rater = localStorage.rater = nameInput.value;
  send("next");
}

byId("undo").addEventListener("click", undo);
byId("skip").addEventListener("click", skip);
byId("who").addEventListener("submit", (event) => {
  event.preventDefault();
  start();
});
nameInput.value ||= localStorage.rater ?? "";
if (nameInput.value) start();
else nameInput.focus();
