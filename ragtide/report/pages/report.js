// The report's list of conversations: filtering and sorting, with their state in the address.

const PAGE = 15;
const filters = byId("filters");
const choices = JSON.parse(byId("choices").textContent);
let found = [];
let words = [];
let updates = 0;
let typing = false;
let fetched = null;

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
  highlight(row, words);
  const open = () => {
    const turns = conversationOf(item);
    for (const turn of turns) highlight(turn, words);
    row.append(...turns);
  };
  row.addEventListener("toggle", open, { once: true });
  return row;
}

function showMore() {
  const list = byId("list");
  const next = found.slice(list.children.length, list.children.length + PAGE);
  const rows = next.map((item) => rowOf(item, filters.elements.metric.value));
  list.append(...rows);
  byId("more").hidden = list.children.length === found.length;
  return rows;
}

/** The items that the store has for these filters, if the page may lack some and can ask. */
async function fromStore(chosen, ids) {
  const names = ["range", "slice", "cause", "answerable"].filter((name) => chosen[name]);
  if (!choices.source || OWN_ITEMS.items.length === choices.size || !(ids || names.length)) return null;
  const query = new URLSearchParams([
    ...[...names, "metric", "side"].map((name) => [name, chosen[name]]),
    ...(ids ?? []).map((id) => ["ids", id]),
    ["old", choices.old],
    ["skip", Number(chosen.skip) || 0],
  ]);
  if (fetched?.query !== `${query}`) {
    const data = fetch(`${choices.source}?${query}`).then((response) => (response.ok ? response.json() : Promise.reject()));
    fetched = { query: `${query}`, data };
  }
  return fetched.data;
}

/** How many items of the whole run the filters choose, where the page knows that. */
function totalOf(chosen) {
  const set = ["search", "range", "slice", "cause", "answerable", "group", "item"].filter((name) => chosen[name]).join();
  if (set === "group") return choices.groups[chosen.group]?.[0];
  if (set === "item") return 1;
  if (set === "range") return choices.totals[`${chosen.side}|${chosen.metric}|${chosen.range}`];
}

async function update() {
  const chosen = Object.fromEntries(new FormData(filters));
  const { metric, range, side, slice, cause, answerable } = chosen;
  const ids = chosen.item ? [chosen.item] : chosen.group ? (choices.groups[chosen.group]?.[1] ?? []) : null;
  const turn = ++updates;
  let failed = false;
  byId("list").ariaBusy = true;
  const stored = await fromStore(chosen, ids).catch(() => ((failed = true), (fetched = null)));
  if (turn !== updates) return;
  byId("list").ariaBusy = false;
  use(stored ?? OWN_ITEMS);
  words = wordsOf(chosen.search);
  const page = stored && new Set(stored.page);
  found = items
    .filter((item) => (!ids || ids.includes(item.id)) && (!page || page.has(item.id)) && (!answerable || item.answerable))
    .filter((item) => item[side] && (!slice || item.slice === slice) && (!cause || item[side].cause === cause))
    .filter((item) => !range || scoresIn(item[side], metric).some(([score]) => inRange(score, range)))
    .map((item) => [closeness(item, words), sortKey(item, chosen), item])
    .filter(([close]) => close >= 0)
    .sort((a, b) => a[0] - b[0] || a[1] - b[1])
    .map(([, , item]) => item);
  const number = (count) => count.toLocaleString("en");
  const counts = { count: number(found.length), all: number(stored ? choices.size : items.length) };
  const unlisted = Math.max(stored ? stored.total - page.size : 0, (totalOf(chosen) ?? 0) - found.length);
  byId("found").textContent = [
    ids ? tr("{count} of {all} items, as chosen above", counts) : tr("{count} of {all} items", counts),
    unlisted > 0 && tr("Not listed here: {count} more.", { count: number(unlisted) }),
    failed && tr("The server did not answer, so only the items on this page are listed."),
  ].filter(Boolean).join(" · ");
  byId("further").hidden = !stored || Number(chosen.skip) + choices.most >= stored.total;
  byId("list").replaceChildren();
  showMore();
}

// The fragment holds a section and then the filters, as in #conversations&metric=mrr&range=0.
const usual = Object.fromEntries(new FormData(filters));

function fill(values) {
  for (const [name, fallback] of Object.entries(usual)) {
    const control = filters.elements[name];
    control.value = values[name] ?? fallback;
    if (control.selectedIndex < 0) control.value = fallback;
  }
}

function remember(section, replace = false) {
  const changed = [...new FormData(filters)].filter(([name, value]) => value !== usual[name]);
  const fragment = `#${[section, `${new URLSearchParams(changed)}`].filter(Boolean).join("&")}`;
  if (fragment !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", fragment);
}

function choose(values) {
  fill(values);
  typing = false;
  remember("conversations");
  update();
  byId("conversations").scrollIntoView();
  byId("found").focus({ preventScroll: true });
}

function followAddress() {
  fill(Object.fromEntries(new URLSearchParams(location.hash.slice(1))));
  typing = false;
  return update();
}

for (const slice of [...new Set([...choices.slices, ...OWN_ITEMS.items.map((item) => item.slice)])].sort()) {
  filters.elements.slice.append(el("option", { value: slice }, slice));
}
filters.addEventListener("input", ({ target }) => {
  if (!["search", "sort"].includes(target.name)) filters.elements.skip.value = "";
  // A search is one step back, and not one for each letter.
  remember("conversations", typing && target.name === "search");
  typing = target.name === "search";
  update();
});
filters.addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => choose({}));
byId("more").addEventListener("click", () => showMore()[0].querySelector("summary").focus());
byId("further").addEventListener("click", () => {
  const chosen = Object.fromEntries(new FormData(filters));
  choose({ ...chosen, skip: Number(chosen.skip) + choices.most });
});
document.addEventListener("click", (event) => {
  const source = event.target.closest("[data-filter]");
  if (source) choose(JSON.parse(source.dataset.filter));
  const section = event.target.closest("a[href^='#']")?.hash.slice(1);
  if (!section) return;
  // The browser's own jump would drop the filters from the address.
  event.preventDefault();
  remember(section);
  byId(section).tabIndex = -1;
  byId(section).focus({ preventScroll: true });
  byId(section).scrollIntoView();
});
addEventListener("popstate", followAddress);
followAddress().then(() => location.hash.includes("&") && byId(location.hash.slice(1).split("&")[0])?.scrollIntoView());
