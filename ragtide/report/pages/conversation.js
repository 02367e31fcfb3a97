// One conversation of a report. Texts are numbers that point into `texts`, where 0 is none.

const OWN_ITEMS = JSON.parse(byId("data").textContent);
const STATUSES = { failed: tr("failed to score"), not_applicable: tr("not applicable"), pending: tr("pending") };
const SIDES = { old: tr("old run"), new: tr("new run") };
let metrics, items, texts, simplified, titles;

/** Go by these items from now on: the page's own, or some that the server gave. */
function use(data) {
  ({ metrics, items, texts, simplified } = data);
  titles = new Map(data.titles);
}

const titleOf = (source) => titles.get(source) ?? source;

function causeOf({ cause }) {
  const others = { ok: tr("nothing wrong"), right_without_evidence: tr("right, but without the evidence") };
  return others[cause] ?? [...byId("filters").elements.cause.options].find(({ value }) => value === cause)?.text ?? cause;
}

function scoreBadge([value, status, passed]) {
  if (value === null) return el("span", { class: "badge" }, STATUSES[status]);
  const attributes = { class: `badge ${passed ? "pass" : "fail"}`, title: passed ? tr("passes") : tr("did not pass") };
  return el("span", attributes, `${passed ? "✓" : "✗"} ${value.toFixed(2)}`);
}

function answerOf(side) {
  if (side.error) return field(tr("The call failed"), prose(texts[side.error]));
  const title = side.blocked ? tr("Answer, blocked by the guardrail") : tr("Answer");
  return side.answer > 0 && field(title, prose(texts[side.answer] || tr("(empty)")));
}

function scoresOf(side) {
  const rows = side.scores.map((score, place) => {
    if (!score) return null;
    const head = el("div", {}, scoreBadge(score), " ", el("b", {}, metrics[place][0]), " ", score[3]);
    return el("li", {}, head, score[4] > 0 && prose(texts[score[4]]));
  });
  return field(tr("Scores"), el("ul", { class: "plain" }, rows));
}

function citationsOf(side) {
  const rows = side.citations.map(([claim, text, source, rank]) => {
    const cited = [rank && `[${rank}]`, titleOf(texts[source]), !texts[text] && tr("(no such passage)")].filter(Boolean);
    const outside = !rank && texts[text] && el("blockquote", { class: "prose" }, texts[text]);
    return el("li", {}, el("b", {}, cited.join(" ")), " ", texts[claim], outside);
  });
  return rows.length > 0 && field(tr("Citations"), el("ul", { class: "plain" }, rows));
}

function passagesOf(item, side) {
  if (!side.passages) return null;
  const rows = side.passages.map(([text, source], place) => {
    const marks = [
      item.gold.includes(texts[source]) && tr("expected source"),
      side.citations.some((citation) => citation[3] === place + 1) && tr("cited"),
    ].filter(Boolean);
    const head = [el("b", { title: texts[source] ?? "" }, `[${place + 1}] `, titleOf(texts[source])), marks.map((m) => el("span", { class: "badge" }, m))];
    const start = el("span", { class: "start" }, texts[text]?.slice(0, 200));
    return el("details", { class: "passage" }, el("summary", {}, head, start), prose(texts[text] || tr("(no text)")));
  });
  return field(tr("Retrieved passages: {count}", { count: rows.length }), rows);
}

function turnOf(item) {
  const sides = item.old ? ["old", "new"] : ["new"];
  // A row of the grid for each part, so that the two runs' parts stand side by side.
  const parts = [
    (side, name) => item.old && el("h3", {}, el("i", { class: `key ${name}` }), SIDES[name]),
    answerOf,
    scoresOf,
    citationsOf,
    (side) => passagesOf(item, side),
  ];
  const columns = sides.map((name) =>
    el("div", { class: `side ${name}` }, parts.map((part) => el("div", {}, part(item[name], name)))),
  );
  const facts = [tr("item {id}", { id: item.id }), item.slice, !item.answerable && tr("unanswerable")];
  if (item.gold.length) facts.push(tr("expected sources: {documents}", { documents: item.gold.map(titleOf).join(", ") }));
  if (item.new.cause) facts.push(tr("cause: {cause}", { cause: causeOf(item.new) }));
  return el(
    "div",
    { class: "turn", lang: item.language },
    el("p", { class: "quiet" }, facts.filter(Boolean).join(" · ")),
    item.history.length > 0 &&
      field(tr("Earlier turns"), item.history.map(([q, a]) => [
        prose(tr("Q: {text}", { text: texts[q] })),
        prose(tr("A: {text}", { text: texts[a] ?? "" })),
      ])),
    field(tr("Question"), prose(texts[item.question])),
    item.references.length > 0 && field(tr("Reference"), item.references.map((text) => prose(texts[text]))),
    el("div", { class: "sides" }, columns),
  );
}

function conversationOf(chosen) {
  const turns = items.filter((item) => item.talk === chosen.talk);
  if (turns.length === 1) return [turnOf(chosen)];
  return turns.map((item) => {
    const title = el("summary", { lang: item.language }, tr("Turn {turn}: {question}", { turn: item.turn, question: texts[item.question] }));
    return el("details", item === chosen ? { open: "" } : {}, title, turnOf(item));
  });
}
