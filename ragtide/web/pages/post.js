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

for (const select of document.querySelectorAll("form.instant select")) {
  select.addEventListener("change", () => select.form.submit());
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
