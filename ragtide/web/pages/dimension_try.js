// Trying the form's dimension: first its cost, then each label and reason beside its answer.

let lastTry;

function tryRequest() {
  const { was, definition, judge_of, keeps_judge } = contents();
  return { was, definition, judge_of, keeps_judge, run: inputs.run.value, count: Number(inputs.count.value) };
}

function outcomeOf(result) {
  if (result.status === "failed") return tr("No score: the call failed");
  const label = result.label ?? result.value?.toFixed(3);
  if (result.status !== "scored") return label ?? tr("Not applicable");
  const shown = inputs.type.value === "similarity" ? result.value.toFixed(3) : label;
  return result.passed ? tr("Passes: {label}", { label: shown }) : tr("Does not pass: {label}", { label: shown });
}

function resultCard(result, before) {
  const [tone, sign] = { true: ["pass", "✓ "], false: ["fail", "✗ "] }[result.passed] ?? ["", ""];
  const folded = (title, texts) => texts.length > 0 && el("details", {}, el("summary", {}, title), texts.map(prose));
  return el(
    "article",
    { class: "card tried" },
    el(
      "div",
      {},
      field(tr("Question"), prose(result.question)),
      result.answer !== null && field(tr("Answer"), prose(result.answer)),
      result.reference.length > 0 && field(tr("Reference"), result.reference.map(prose)),
      folded(tr("Passages"), result.contexts),
    ),
    el(
      "div",
      {},
      el("p", {}, el("span", { class: `badge ${tone}` }, sign + result.outcome)),
      before && before !== result.outcome && el("p", { class: "quiet before" }, tr("In the last try: {outcome}", { outcome: before })),
      result.reason && prose(result.reason),
    ),
  );
}

function showResults(request, tried) {
  const results = tried.results.map((result) => ({ ...result, outcome: outcomeOf(result) }));
  const before = new Map(lastTry?.request.run === request.run ? lastTry.results.map((one) => [one.item_id, one.outcome]) : []);
  const count = (key, value) => results.filter((result) => result[key] === value).length;
  const counts = tr("Passing: {passed} of {scored} scored. Failed calls: {failed}. Not applicable: {skipped}.", {
    passed: count("passed", true),
    scored: count("status", "scored"),
    failed: count("status", "failed"),
    skipped: count("status", "not_applicable"),
  });
  byId("progress").textContent = [counts, ...tried.summary].join(" ");
  byId("results").replaceChildren(...results.map((result) => resultCard(result, before.get(result.item_id))));
  lastTry = { request, results };
  byId("outdated").hidden = same(request, tryRequest());
}

async function ask(action, request) {
  byId("pay").hidden = true;
  byId("estimate").disabled = true;
  byId("progress").textContent = action === "try" ? tr("Scoring the answers…") : tr("Working out the cost…");
  const reply = await send(action, request);
  byId("estimate").disabled = false;
  byId("progress").textContent = "";
  if (document.activeElement === document.body) byId("estimate").focus();
  return reply;
}

async function makeTry(request) {
  const tried = await ask("try", request);
  if (tried) showResults(request, tried);
}

byId("estimate").addEventListener("click", async () => {
  const request = tryRequest();
  const estimate = await ask("estimate", request);
  if (!estimate || !same(request, tryRequest())) return;
  if (!estimate.calls) return makeTry(request);
  byId("progress").textContent = estimate.summary.join(" ");
  byId("pay").hidden = false;
});
byId("pay").addEventListener("click", () => makeTry(tryRequest()));
// The try's selectors are in the dimension's form, which Enter would save.
byId("try").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches("select")) return;
  event.preventDefault();
  byId("estimate").click();
});
// A cost holds only for the form that it was worked out for.
form.addEventListener("edited", () => {
  if (!byId("pay").hidden) byId("progress").textContent = "";
  byId("pay").hidden = true;
  byId("outdated").hidden = !lastTry || same(lastTry.request, tryRequest());
});
