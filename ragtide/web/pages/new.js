// The form of a new evaluation. Its address holds whatever differs from the suite.

const choices = byId("choices");

function query() {
  const found = new URLSearchParams();
  for (const input of choices.querySelectorAll("[name]:enabled:not([type=checkbox])")) {
    if (input.value !== input.dataset.own) found.append(input.name, input.value);
  }
  const boxes = [...choices.querySelectorAll("[type=checkbox]")];
  if (boxes.some((box) => box.checked !== "own" in box.dataset)) {
    const names = boxes.filter((box) => box.checked).map((box) => box.value);
    for (const name of names.length ? names : [""]) found.append("metric", name);
  }
  return found;
}

function showModels() {
  for (const select of choices.querySelectorAll("[data-section]")) {
    const usual = select.selectedOptions[0].dataset.model;
    const fields = byId(`${select.dataset.section}-remote`);
    fields.hidden = fields.disabled = !usual;
    byId(`${select.dataset.section}.model`).placeholder = usual;
  }
}

if (choices) {
  const remember = () => history.replaceState(null, "", `/new?${query()}`);
  showModels();
  choices.addEventListener("change", () => {
    showModels();
    remember();
  });
  choices.addEventListener("submit", (event) => {
    event.preventDefault();
    remember();
    location.href = `/new/check?${query()}`;
  });
  choices.querySelector("[aria-invalid]")?.focus();
}

byId("file")?.addEventListener("change", async ({ target }) => {
  const [file] = target.files;
  const status = byId("uploading");
  const refuse = (message) => {
    status.className = "mistake";
    status.textContent = message;
    target.value = "";
  };
  if (!file) return;
  const size = Math.floor(target.dataset.most / 1e6);
  if (file.size > target.dataset.most) return refuse(tr("This file is over the limit of {size} MB.", { size }));
  status.className = "";
  status.textContent = tr("Uploading…");
  try {
    const address = `${location.origin}/uploads?${new URLSearchParams({ name: file.name })}`;
    const response = await fetch(address, { method: "POST", body: file });
    const reply = await response.json();
    if (!response.ok) return refuse(reply.detail);
    const next = choices ? query() : new URLSearchParams({ suite: byId("suite").value });
    next.set("upload", reply.upload);
    target.value = status.textContent = "";
    location.href = `/new?${next}`;
  } catch {
    refuse(tr("The file could not be sent. Check that the server runs, and try again."));
  }
});
