// The steps of repairing a question set: the estimate, the wait, and the choice among the repairs.

const form = byId("repairs");
const { suite, step, version } = form.dataset;
const boxes = [...form.querySelectorAll("input[type=checkbox]")];
const accepted = () => boxes.filter((box) => box.checked).map((box) => box.value);
const query = new URLSearchParams({ suite });

// Changes are sent one after another, so that the last choice is the one that is kept.
let sending = Promise.resolve();
function send(action, more = {}) {
  return (sending = sending.then(() => post(`/questions/${action}`, { suite, version, ...more })));
}

async function press(action, more) {
  const buttons = form.querySelectorAll("button");
  for (const button of buttons) button.disabled = true;
  const reply = await send(action, more);
  if (!reply) for (const button of buttons) button.disabled = false;
  else if (action === "apply") location.replace(`/questions?${query}&repaired=1`);
  else location.reload();
}

function tally() {
  const count = accepted().length;
  byId("tally").value = tr("Accepted: {count}. Rejected: {others}.", { count, others: boxes.length - count });
}

async function wait() {
  const reply = await fetch(`${location.origin}/questions/working?${query}`).catch(() => null);
  if (reply && (!reply.ok || !(await reply.json()))) location.reload();
  else setTimeout(wait, 500);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (step === "estimate") press("propose");
  else press("apply", { ids: accepted() });
});
form.addEventListener("change", ({ target }) => {
  tally();
  send(target.checked ? "accept" : "reject", { ids: [target.value] });
});
byId("discard")?.addEventListener("click", () => press("discard"));
// A page that Back restores from memory may show a step that is over.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
if (step === "working") wait();
if (step === "choice") tally();
