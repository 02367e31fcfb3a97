// Following a run: the page asks for its progress every second.

let actions = 0;

function step({ title, state, done, total, count }) {
  const current = state === "current";
  return el(
    "li",
    { class: state, "aria-current": current && "step" },
    el("span", {}, title),
    el("span", {}, count),
    current && total > 0 && el("progress", { value: done, max: total, "aria-label": title }),
  );
}

/** Writing the same words again would make a screen reader repeat them, and would drop a selection. */
function say(id, text) {
  byId(id).hidden = !text;
  if (text && byId(id).textContent !== text) byId(id).textContent = text;
}

function show(view) {
  if (view.report ?? view.address) return location.replace(view.report ?? view.address);
  say("status", view.title);
  say("failure", view.error);
  byId("steps").replaceChildren(...view.steps.map(step));
  byId("spending").replaceChildren(...view.spending.map((line) => el("p", {}, line)));
  for (const [id, shown] of Object.entries(view.shown)) byId(id).hidden = !shown;
  byId("manage").hidden = !view.manage;
  byId("manage").href = view.manage ?? "";
}

async function poll() {
  const before = actions;
  try {
    const response = await fetch(`${location.origin}${location.pathname}/progress`);
    if (response.status === 400) return location.reload();
    const view = await response.json();
    // A reply that was asked for before a click would undo what the click has shown.
    if (before === actions) show(view);
    say("lost", "");
    if (view.report) return;
  } catch {
    say("lost", tr("The server gives no answer. The run does not depend on it, and this page keeps trying."));
  }
  setTimeout(poll, 1000);
}

for (const button of document.querySelectorAll("[data-action]")) {
  button.addEventListener("click", async () => {
    button.disabled = true;
    const view = await post(`${location.pathname}/${button.dataset.action}`, { budget: byId("budget").value });
    actions += 1;
    button.disabled = false;
    if (view) show(view);
  });
}

show(JSON.parse(byId("view").textContent));
setTimeout(poll, 500);
