// The form of one dimension. The server checks every rule.

const { was, stored, presets, fields } = JSON.parse(byId("data").textContent);
const form = byId("dimension");
const inputs = form.elements;
const lines = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);

function fill(definition) {
  for (const [key, value] of Object.entries(definition)) {
    if (key === "range") [inputs.low.value, inputs.high.value] = value;
    else if (key === "scale") inputs.scale.value = Object.entries(value).map((level) => level.join(" = ")).join("\n");
    else if (key === "judge") inputs.judge.value = value?.model ?? value ?? "";
    else if (key === "ignore_case") inputs[key].value = String(value);
    else if (inputs[key]) inputs[key].value = Array.isArray(value) ? value.join("\n") : (value ?? "");
  }
}

function levelOf(line) {
  const [, label, value] = line.match(/^(.*?)\s*[=＝:：]\s*([^=＝:：]+)$/) ?? [line, line, line];
  const number = Number(value.normalize("NFKC"));
  return [label, Number.isNaN(number) ? value : number];
}

function definitionOf() {
  return Object.fromEntries(fields[inputs.type.value].map((key) => [key, read(key)]));
}

function read(key) {
  if (key === "range") return [inputs.low.valueAsNumber, inputs.high.valueAsNumber];
  const { value } = inputs[key];
  if (key.endsWith("_labels")) return lines(value);
  if (key === "scale") return Object.fromEntries(lines(value).map(levelOf));
  if (key === "ignore_case") return JSON.parse(value);
  if (key === "threshold") return value === "" ? null : Number(value);
  if (key === "preset") return value || null;
  // The judge's other settings, which only a file can give, are kept.
  if (key === "judge") return value ? { ...stored?.judge, model: value } : null;
  return value;
}

function showType() {
  const type = inputs.type.value;
  const suited = Object.keys(presets).filter((name) => presets[name].type === type);
  for (const part of form.querySelectorAll("[data-field]")) {
    const key = part.dataset.field;
    part.hidden = !fields[type].includes(key) || (key === "preset" && !suited.length);
  }
  inputs.preset.replaceChildren(...suited.map((name) => el("option", {}, name)), el("option", { value: "" }, "none"));
  const blank = { prompt: "", pass_labels: ["Pass"], fail_labels: ["Fail"], left: "${output}", right: "${completion}" };
  fill({ ...blank, range: [0, 5], threshold: type === "llm_score" ? 3 : null });
  fill(stored ? { preset: null, ...stored } : (presets[suited[0]] ?? {}));
}

inputs.type.addEventListener("change", showType);
inputs.preset.addEventListener("change", () => fill(presets[inputs.preset.value] ?? {}));
byId("restore").addEventListener("click", () => fill({ prompt: (presets[inputs.preset.value] ?? {}).prompt ?? inputs.prompt.value }));
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const name = inputs.name.value.trim();
  const definition = definitionOf();
  // A field cannot hold all that a file can, such as a line break, so an untouched one keeps what is stored.
  for (const key in stored) {
    if (JSON.stringify(definition[key]) === JSON.stringify(loaded[key])) definition[key] = stored[key];
  }
  const release = new FormData(form).getAll("release");
  if ((await post("/dimensions/save", { name, was, definition, release })) !== undefined) {
    location.href = `/dimensions?${new URLSearchParams({ saved: name })}`;
  }
});
byId("delete")?.addEventListener("click", async () => {
  const change = { name: was, release: new FormData(form).getAll("release") };
  if (confirm(`Delete ${was}?`) && (await post("/dimensions/delete", change)) !== undefined) {
    location.href = "/dimensions";
  }
});
inputs.scale.addEventListener("input", () => {
  const repeats = Object.keys(read("scale")).length < lines(inputs.scale.value).length;
  inputs.scale.setCustomValidity(repeats ? "A level is there twice. Keep it once." : "");
});
showType();
const loaded = definitionOf();
