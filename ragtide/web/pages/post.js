// What the served pages add: sending a change, and filters that apply at once.

/** The reply. A refusal is shown in the page's #error, and gives undefined. */
async function post(path, body) {
  const error = byId("error");
  try {
    const headers = { "Content-Type": "application/json" };
    // From the origin: fetch refuses an address that holds a password.
    const response = await fetch(location.origin + path, { method: "POST", headers, body: JSON.stringify(body) });
    const reply = await response.json();
    error.hidden = response.ok;
    if (response.ok) return reply;
    error.textContent = reply.detail;
  } catch {
    error.hidden = false;
    error.textContent = tr("The server gave no answer, so this may not be saved. Check that it runs, and try again.");
  }
  error.scrollIntoView({ block: "nearest" });
}

// A choice by pointer applies at once. Arrow keys pass over options, so a choice by key waits for Enter or Tab.
for (const form of document.querySelectorAll("form.instant")) {
  let byKey = false;
  let waiting = false;
  form.addEventListener("pointerdown", () => (byKey = false));
  form.addEventListener("keydown", ({ key }) => {
    byKey = key !== "Enter";
    if (waiting && !byKey) form.submit();
  });
  form.addEventListener("change", ({ target }) => {
    if (!target.matches("select")) return;
    waiting = byKey;
    if (!waiting) form.submit();
  });
  form.addEventListener("focusout", () => waiting && form.submit());
  // After Back, the browser restores what was chosen last, and not what this page shows.
  addEventListener("pageshow", () => {
    waiting = false;
    setTimeout(() => form.reset());
  });
}

// The server keeps the choice in a cookie, so the address need not, and Back does not undo it.
byId("languages").addEventListener("click", async ({ target }) => {
  if (!target.matches("button")) return;
  await fetch(`${location.origin}/language?lang=${target.lang}`);
  const address = new URL(location);
  address.searchParams.delete("lang");
  history.replaceState(history.state, "", address);
  location.reload();
});
