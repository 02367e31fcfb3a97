// The queue: one item a screen, and each label saved as it is given.

const { run, metric, rater, size, skipped_first, undecided } = JSON.parse(byId("data").textContent);
// A new item takes no label for this many milliseconds, or a second click or key would label it unseen.
const PAUSE = 400;
let item, last, choices = [], given = [], typed = "", busy = false;

function setBusy(value) {
  busy = byId("labels").disabled = byId("skip").disabled = value;
  byId("undo").disabled = value || !(last || given.length);
}

/** A comment that is not saved yet is kept in this tab under this key, through Undo and a reload. */
function draftKey() {
  return JSON.stringify([rater, item.subject]);
}

async function send(action, more = {}) {
  setBusy(true);
  byId("item").ariaBusy = byId("comment").readOnly = true;
  const state = await post(`/review/${run}/${action}`, { metric, rater, size, skipped_first, ...more });
  byId("item").ariaBusy = byId("comment").readOnly = false;
  given = [];
  if (state && "comment" in more) sessionStorage.removeItem(draftKey());
  if (state) show(state);
  else if (item) showItem();
  setTimeout(() => setBusy(false), PAUSE);
}

function show(state) {
  const { labelled, total, own, skipped } = state;
  ({ item, last } = state);
  byId("queue").hidden = false;
  Object.assign(byId("bar"), { max: total, value: labelled });
  byId("progress").textContent =
    item && labelled === total
      ? tr("{labelled} of {total} labelled, {own} by you. Further labels are second opinions.", { labelled, total, own })
      : tr("{labelled} of {total} labelled, {own} by you.", { labelled, total, own });
  byId("skipped").hidden = !skipped;
  byId("to-skipped")?.replaceChildren(tr("Items that you skipped ({count})", { count: skipped }));
  showLast();
  for (const id of ["guide", "part", "labels", "commenting", "skip"]) byId(id).hidden = !item;
  if (item) {
    byId("comment").value = sessionStorage.getItem(draftKey()) ?? item.comment ?? "";
    showItem();
  } else {
    byId("item").replaceChildren(skipped ? tr("Only items that you skipped are left.") : tr("You are done."));
  }
  scrollTo(0, 0);
  byId("item").focus({ preventScroll: true });
}

/** The judge's verdict stays folded under the question that it is about, so it cannot pass for one on the next. */
function showLast() {
  Object.assign(byId("previous"), { hidden: !last, open: false });
  if (!last) return byId("previous").replaceChildren();
  const { question, people, judge } = last;
  const outcome = ({ passed }) => passed !== null && el("span", { class: "badge" }, passed ? tr("passes") : tr("does not pass"));
  const said = (title, label, score) => field(title, el("p", {}, label, " ", outcome(score)));
  const body = [said(tr("Your label"), people[0].label, people[0])];
  if (judge) {
    const label = [judge.label, judge.value?.toFixed(2)].filter(Boolean).join(", ");
    body.push(said(tr("The judge, on that item"), label, judge), prose(judge.reason ?? ""));
  }
  const summary = tr("Your last label: {label}, on “{question}”", { label: people[0].label, question });
  byId("previous").replaceChildren(el("summary", {}, summary), ...body);
}

function showItem() {
  const users = (text) => el("p", { class: "prose", lang: item.language }, text);
  const passages = item.passages.map((text, place) => {
    const current = item.parts && place === given.length;
    const head = el("b", {}, `[${place + 1}] `, given[place] && el("span", { class: "badge" }, item.names[given[place]]), " ");
    return el("p", { class: `prose field${current ? " current" : ""}`, lang: item.language }, head, text);
  });
  const turns = item.history.map(({ question, answer }) => [
    users(tr("Q: {question}", { question })),
    users(tr("A: {answer}", { answer: answer ?? "" })),
  ]);
  const fields = [
    turns.length > 0 && field(tr("Earlier turns"), turns),
    field(item.answerable ? tr("Question") : tr("Question, which has no answer"), users(item.question)),
    item.references.length > 0 && field(tr("Reference"), item.references.map(users)),
    item.answer !== null && field(tr("Answer"), users(item.answer || tr("(empty)"))),
    item.reference_contexts.length > 0 && field(tr("Reference passages"), item.reference_contexts.map(users)),
    passages.length > 0 && field(tr("Passages"), passages),
  ];
  byId("item").replaceChildren(el("div", {}, fields));
  if (given.length) byId("item").querySelector(".current")?.scrollIntoView({ block: "nearest" });
  byId("instructions").textContent = item.ask;
  byId("part").textContent = item.parts ? tr("Passage {number} of {count}", { number: given.length + 1, count: item.parts }) : "";
  // A score is its own key.
  const numeric = item.labels.every(([label]) => /^\d+$/.test(label));
  choices = item.labels.map(([label, means], place) => ({ key: numeric ? label : String(place + 1), label, means }));
  if (undecided) choices.push({ key: "X", label: undecided });
  typed = "";
  byId("labels").replaceChildren(...choices.map(buttonOf));
  const explained = choices.filter(({ means }) => means);
  byId("meanings").replaceChildren(...explained.map(({ label, means }) => el("li", {}, el("b", {}, item.names[label]), " · ", means)));
  setBusy(busy);
}

function buttonOf({ key, label, means }) {
  const name = label === key ? "" : item.names[label];
  const button = el("button", { class: name ? "" : "score" }, el("kbd", {}, key), " ", name, means && el("small", {}, means));
  onSingleClick(button, () => choose(label));
  return button;
}

function onSingleClick(button, act) {
  button.addEventListener("click", ({ detail }) => detail < 2 && act());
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
  else if (last) send("undo", { subject: last.subject });
}

function skip() {
  if (item && !busy) send("skip", { subject: item.subject, comment: byId("comment").value });
}

/** Where 1 could be the start of 10, it waits for another digit or for Enter. */
function press(key) {
  if (busy) return;
  typed += key === "ENTER" ? "" : key;
  const open = choices.filter((choice) => choice.key.startsWith(typed));
  const exact = open.find((choice) => choice.key === typed);
  if (exact && (open.length === 1 || key === "ENTER")) choose(exact.label);
  else if (open.length) return void (byId("part").textContent = tr("{digit}: press another digit, or Enter", { digit: typed }));
  typed = "";
}

document.addEventListener("keydown", (event) => {
  const key = event.key.toUpperCase();
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.id === "comment") {
    if (key !== "ESCAPE" && (key !== "ENTER" || event.shiftKey)) return;
    byId("item").focus();
  } else if (event.repeat) {
    // A held Enter would click the focused button again and again.
    if (key !== "ENTER") return;
  } else if (key === "U") undo();
  else if (key === "S") skip();
  else if (key === "C") byId("comment").focus();
  else if (item && (/^[\dX]$/.test(key) || (key === "ENTER" && typed))) press(key);
  else return;
  event.preventDefault();
});

onSingleClick(byId("undo"), undo);
onSingleClick(byId("skip"), skip);
byId("comment").addEventListener("input", ({ target }) => sessionStorage.setItem(draftKey(), target.value));
byId("guide").open = matchMedia("(min-width: 721px)").matches;
// This also runs when Back brings the page out of the browser's cache, by when its item may be labelled.
addEventListener("pageshow", () => {
  sessionStorage.rater = rater;
  send("next");
});
