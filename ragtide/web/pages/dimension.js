// The form of one dimension. The server checks every rule.

const { was, opened, saved, presets, fields, choices, runs } = JSON.parse(byId("data").textContent);
const form = byId("dimension");
const inputs = form.elements;
const BLANK = { prompt: "", pass_labels: ["Pass"], fail_labels: ["Fail"] };
const lines = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);
const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const presetsOf = (type) => Object.keys(presets).filter((name) => presets[name].type === type);
let revision = opened;
let newerRevision;
let shownPreset;

function fill(definition) {
  for (const [key, value] of Object.entries(definition)) {
    if (key === "range") [inputs.low.value, inputs.high.value] = value;
    else if (key === "scale") inputs.scale.value = Object.entries(value).map((level) => level.join(" = ")).join("\n");
    else if (key === "ignore_case") inputs[key].value = String(value);
    else if (inputs[key]) inputs[key].value = Array.isArray(value) ? value.join("\n") : (value ?? "");
  }
}

function levelOf(line) {
  const [, label, value] = line.match(/^(.*?)\s*[=＝:：]\s*([^=＝:：]+)$/) ?? [line, line, line];
  const number = Number(value.normalize("NFKC"));
  return [label, Number.isNaN(number) ? value : number];
}

function read(key) {
  if (key === "range") return [inputs.low.valueAsNumber, inputs.high.valueAsNumber];
  const { value } = inputs[key];
  if (key.endsWith("_labels")) return lines(value);
  if (key === "scale") return Object.fromEntries(lines(value).map(levelOf));
  if (key === "ignore_case") return JSON.parse(value);
  if (key === "threshold") return value === "" ? usualThreshold() : Number(value);
  if (key === "preset") return value || null;
  return value;
}

function usualThreshold() {
  return inputs.type.value === "llm_score" ? 3 : null;
}

function typedDefinition() {
  return Object.fromEntries(fields[inputs.type.value].filter((key) => key !== "judge").map((key) => [key, read(key)]));
}

/** What the server is sent. */
function contents() {
  const definition = typedDefinition();
  // A field cannot hold all that a file can, such as a line break, so an untouched one keeps what is stored.
  for (const key in saved) {
    if (same(definition[key], loaded[key])) definition[key] = saved[key];
  }
  const judge = fields[inputs.type.value].includes("judge") ? inputs.judge.value : "";
  return {
    name: inputs.name.value.trim(),
    was,
    revision,
    definition,
    judge_of: judge.startsWith("of:") ? judge.slice(3) : null,
    keeps_judge: judge === "own",
    release: new FormData(form).getAll("release"),
  };
}

/** Whether the field holds someone's own words, which no preset could bring back. */
function isOwn(key) {
  return key in BLANK && read(key).length > 0 && ![BLANK, ...Object.values(presets)].some((given) => same(given[key], read(key)));
}

function offer(key, values = Object.keys(choices[key])) {
  inputs[key].replaceChildren(...values.map((value) => el("option", { value }, choices[key][value][0])));
}

/** Start on a type's first preset, in the fields that hold nobody's own words. */
function startType() {
  const suited = presetsOf(inputs.type.value);
  offer("preset", [...suited, ""]);
  const preset = isOwn("prompt") ? undefined : suited[0];
  const start = { ...BLANK, ...presets[preset], preset, threshold: usualThreshold() };
  fill(Object.fromEntries(Object.entries(start).filter(([key]) => !isOwn(key))));
}

/** Fill in a preset's values, after asking if that loses someone's own words. Returns whether it did. */
function replaceWith(values) {
  const loses = Object.keys(values).some(isOwn);
  if (loses && !confirm(tr("Replace what is written here with the preset's text?"))) return false;
  fill(values);
  return true;
}

function show() {
  const own = fields[inputs.type.value];
  for (const part of byId("settings").querySelectorAll("[data-field]")) {
    part.hidden = !["name", "release", ...own].includes(part.dataset.field);
  }
  partOf("preset").hidden = !presetsOf(inputs.type.value).length;
  byId("restore").hidden = [undefined, inputs.prompt.value].includes(presets[inputs.preset.value]?.prompt);
  byId("variables").hidden = !own.includes("prompt") && !own.includes("left");
  byId("try").hidden = inputs.type.value === "human_label";
  for (const key in choices) byId(`hint-${key}`).textContent = choices[key][inputs[key].value]?.[1] ?? "";
  shownPreset = inputs.preset.value;
}

function partOf(key) {
  return [...form.querySelectorAll("[data-field]")].find((part) => part.dataset.field === key);
}

/** The choices go in the address. What is typed is too long for it, and goes with the page's entry in the history. */
function remember() {
  const address = new URL(location);
  for (const key of [...(was ? [] : ["type", "preset"]), "run", "count"]) address.searchParams.set(key, inputs[key].value);
  const controls = [...inputs].filter((input) => input.name && input.type !== "checkbox");
  const values = Object.fromEntries(controls.map((input) => [input.name, input.value]));
  history.replaceState({ revision, values }, "", address);
}

function choose(key, value) {
  if ([...inputs[key].options].some((option) => option.value === value)) inputs[key].value = value;
}

function changed() {
  show();
  remember();
  form.dispatchEvent(new Event("edited"));
}

function showProblems(problems) {
  for (const old of form.querySelectorAll(".problem")) old.remove();
  for (const input of inputs) input.removeAttribute("aria-invalid");
  byId("error").hidden = true;
  for (const [key, sentence] of Object.entries(problems).reverse()) {
    const part = partOf(key);
    const note = part && !part.hidden ? part.appendChild(el("p", { class: "note error problem", role: "alert" })) : byId("error");
    note.textContent = sentence;
    note.hidden = false;
    const input = part?.querySelector("input, select, textarea");
    input?.setAttribute("aria-invalid", "true");
    input?.focus();
    note.scrollIntoView({ block: "nearest" });
  }
}

function showConflict(newer) {
  newerRevision = newer;
  byId("conflict").hidden = false;
  byId("conflict").focus();
}

/** The reply. A refusal is shown beside its field, and gives undefined. */
async function send(action, body) {
  if (action !== "delete" && !partOf("scale").hidden && Object.keys(read("scale")).length < lines(inputs.scale.value).length) {
    return showProblems({ scale: tr("A level is there twice. Keep it once.") });
  }
  try {
    const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    const response = await fetch(`${location.origin}/dimensions/${action}`, request);
    const reply = await response.json();
    showProblems(response.ok || reply.revision ? {} : (reply.problems ?? { "": reply.detail }));
    if (response.ok) return reply;
    if (reply.revision) showConflict(reply.revision);
  } catch {
    showProblems({ "": tr("The server gave no answer, so this may not be saved. Check that it runs, and try again.") });
  }
}

function leave(address) {
  history.replaceState(null, "");
  // A page that the browser has kept would come back with the revision from before the change.
  addEventListener("pageshow", () => location.reload());
  location.href = address;
}

let isSaving = false;
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (isSaving) return;
  isSaving = true;
  const change = contents();
  if (await send("save", change)) leave(`/dimensions?${new URLSearchParams({ saved: change.name })}`);
  else isSaving = false;
});
form.addEventListener("input", ({ target }) => target.matches("select") || changed());
form.addEventListener("change", ({ target }) => {
  if (!target.matches("select")) return;
  if (target === inputs.type) startType();
  if (target === inputs.preset && !replaceWith(presets[target.value] ?? {})) target.value = shownPreset;
  changed();
});
byId("restore").addEventListener("click", () => replaceWith({ prompt: presets[inputs.preset.value].prompt }) && changed());
byId("delete")?.addEventListener("click", async () => {
  if (!confirm(tr("Delete {name}? Past runs keep their scores.", { name: was }))) return;
  if (await send("delete", { ...contents(), name: was })) leave("/dimensions");
});
byId("take-theirs").addEventListener("click", () => {
  history.replaceState(null, "");
  location.reload();
});
byId("take-mine").addEventListener("click", () => {
  revision = newerRevision;
  byId("conflict").hidden = true;
  form.requestSubmit();
});

const asked = new URLSearchParams(location.search);
const draft = history.state;
for (const key in choices) offer(key);
inputs.run.append(...runs.map((run) => el("option", { value: run.run_id }, `${run.suite} · ${localTime(run.started_at)} · ${run.run_id.slice(0, 6)}`)));
choose("type", saved?.type ?? asked.get("type"));
fill({ left: "${output}", right: "${completion}", range: [0, 5] });
startType();
if (saved) fill({ preset: null, threshold: null, ...saved });
else {
  choose("preset", asked.get("preset"));
  fill(presets[inputs.preset.value] ?? BLANK);
}
const loaded = typedDefinition();
for (const key of ["run", "count"]) choose(key, asked.get(key));
for (const [key, value] of Object.entries(draft?.values ?? {})) {
  if (inputs[key].options) choose(key, value);
  else inputs[key].value = value;
}
show();
// A draft stays a change to the revision on which it was typed.
revision = draft?.revision ?? opened;
if (revision !== opened) showConflict(opened);
