// The report's list of conversations: filtering, searching and sorting.

const PAGE = 15;
const filters = byId("filters");
const fold = (text) => text.normalize("NFKC").toLowerCase().replace(/[一-鿿]/g, (han) => simplified[han] ?? han);
let found = [];
let folded;

/** The scores that the filter is about, each with its metric's place. */
function scoresIn(side, metric) {
  return (side?.scores ?? [])
    .map((score, place) => [score, place])
    .filter(([score, place]) => score && (!metric || metrics[place][0] === metric));
}

function inRange([value, status, passed], range) {
  if (range === "missed") return passed === false;
  if (range in STATUSES) return status === range;
  return value !== null && Math.min(9, Math.floor(value * 10 + 1e-9)) === Number(range);
}

function holds(item, words) {
  folded ??= texts.map((text) => fold(text ?? ""));
  const own = [item.question, ...item.references, ...item.history.flat()];
  for (const side of [item.new, item.old].filter(Boolean)) {
    own.push(side.answer, side.error, ...(side.passages ?? []).flat(), ...side.scores.map((s) => s?.[4] ?? 0));
  }
  const names = fold([item.id, item.talk, ...item.gold].join(" "));
  return words.every((word) => names.includes(word) || own.some((text) => folded[text].includes(word)));
}

/** Lowest comes first. Items with nothing to sort by come last. */
function sortKey(item, { metric, sort, side }) {
  const average = (values) => (values.length ? values.reduce((a, b) => a + b) / values.length : null);
  const good = (value, place) => (metrics[place][1] ? value : 1 - value);
  const scored = (name) => scoresIn(item[name], metric).filter(([[value]]) => value !== null);
  const level = average(scored(side).map(([[value], place]) => good(value, place))) ?? NaN;
  const gains = scored("new").flatMap(([[value], place]) => {
    const before = item.old?.scores[place]?.[0] ?? null;
    return before === null ? [] : [good(value, place) - good(before, place)];
  });
  const gain = (average(gains) ?? 0) + (level || 0) * 1e-6;
  const key = { worst: level, best: -level, drop: gain, gain: -gain, order: 0 }[sort];
  return Number.isNaN(key) ? 9 : key;
}

function rowOf(item, metric) {
  const changed = (score, place) => (item.old?.scores[place] ?? score)[0] !== score[0];
  const shown = scoresIn(item.new, metric).filter(
    ([score, place]) => metric || score[2] === false || score[1] === "failed" || changed(score, place),
  );
  const badges = shown.map(([score, place]) => {
    const before = changed(score, place) && item.old.scores[place];
    const was = before && `${before[0]?.toFixed(2) ?? STATUSES[before[1]]} → `;
    return el("span", {}, `${metrics[place][0]} `, was, scoreBadge(score));
  });
  const question = el("span", { class: "question", lang: item.language }, texts[item.question]);
  const head = el("summary", {}, question, el("span", { class: "badges" }, badges));
  const row = el("details", { class: "card item" }, head);
  row.addEventListener("toggle", () => row.append(...conversationOf(item)), { once: true });
  return row;
}

function showMore() {
  const list = byId("list");
  const next = found.slice(list.children.length, list.children.length + PAGE);
  list.append(...next.map((item) => rowOf(item, filters.elements.metric.value)));
  byId("more").hidden = list.children.length === found.length;
}

function update() {
  const chosen = Object.fromEntries(new FormData(filters));
  const { metric, range, side, slice, cause } = chosen;
  const words = fold(chosen.search).split(/\s+/).filter(Boolean);
  const ids = chosen.ids && new Set(JSON.parse(chosen.ids));
  found = items
    .filter((item) => !ids || ids.has(item.id))
    .filter((item) => item[side] && (!slice || item.slice === slice) && (!cause || item[side].cause === cause))
    .filter((item) => !range || scoresIn(item[side], metric).some(([score]) => inRange(score, range)))
    .filter((item) => !words.length || holds(item, words))
    .map((item) => [sortKey(item, chosen), item])
    .sort(([a], [b]) => a - b)
    .map(([, item]) => item);
  byId("found").textContent = `${found.length.toLocaleString("en")} of ${items.length.toLocaleString("en")} items${ids ? ", as chosen above" : ""}`;
  byId("list").replaceChildren();
  showMore();
}

for (const slice of [...new Set(items.map((item) => item.slice))].sort()) {
  filters.elements.slice.append(el("option", { value: slice }, slice));
}
filters.addEventListener("input", update);
filters.addEventListener("submit", (event) => event.preventDefault());
filters.addEventListener("reset", () => setTimeout(update));
byId("more").addEventListener("click", showMore);
document.addEventListener("click", ({ target }) => {
  const source = target.closest("[data-filter]");
  if (!source) return;
  for (const control of filters.querySelectorAll("select")) control.selectedIndex = 0;
  for (const [name, value] of Object.entries({ search: "", ids: "", ...JSON.parse(source.dataset.filter) })) {
    const control = filters.elements[name];
    // A slice may have no item in the report of a large run.
    if (name === "slice" && ![...control.options].some((option) => option.value === value)) {
      control.append(el("option", { value }, value));
    }
    control.value = value;
  }
  update();
  byId("conversations").scrollIntoView();
  byId("found").focus({ preventScroll: true });
});
update();
