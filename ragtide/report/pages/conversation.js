// One conversation of a report. Texts are numbers that point into `texts`, where 0 is none.

const { metrics, items, texts, simplified } = JSON.parse(byId("data").textContent);
const STATUSES = { failed: "failed to score", not_applicable: "n/a", pending: "pending" };

function scoreBadge([value, status, passed]) {
  if (value === null) return el("span", { class: "badge" }, STATUSES[status]);
  const attributes = { class: `badge ${passed ? "pass" : "fail"}`, title: passed ? "passes" : "does not pass" };
  return el("span", attributes, `${passed ? "✓" : "✗"} ${value.toFixed(2)}`);
}

function answerOf(side) {
  if (side.error) return field("Failed", prose(texts[side.error]));
  const title = side.blocked ? "Answer, blocked by the guardrail" : "Answer";
  return side.answer > 0 && field(title, prose(texts[side.answer] || "(empty)"));
}

function scoresOf(side) {
  const rows = side.scores.map((score, place) => {
    if (!score) return null;
    const head = el("div", {}, scoreBadge(score), " ", el("b", {}, metrics[place][0]), " ", score[3]);
    return el("li", {}, head, score[4] > 0 && prose(texts[score[4]]));
  });
  return field("Scores", el("ul", { class: "plain" }, rows));
}

function citationsOf(side) {
  const rows = side.citations.map(([claim, text, source, rank]) => {
    const cited = [rank && `[${rank}]`, texts[source], !texts[text] && "(no such passage)"].filter(Boolean);
    const outside = !rank && texts[text] && el("blockquote", { class: "prose" }, texts[text]);
    return el("li", {}, el("b", {}, cited.join(" ")), " ", texts[claim], outside);
  });
  return rows.length > 0 && field("Citations", el("ul", { class: "plain" }, rows));
}

function passagesOf(item, side) {
  if (!side.passages) return null;
  const rows = side.passages.map(([text, source], place) => {
    const marks = [
      item.gold.includes(texts[source]) && "gold",
      side.citations.some((citation) => citation[3] === place + 1) && "cited",
    ].filter(Boolean);
    const head = [el("b", {}, `[${place + 1}] `, texts[source]), marks.map((m) => el("span", { class: "badge" }, m))];
    const start = el("span", { class: "start" }, texts[text]?.slice(0, 200));
    return el("details", { class: "passage" }, el("summary", {}, head, start), prose(texts[text] || "(no text)"));
  });
  return field(`Retrieved passages: ${rows.length}`, rows);
}

function turnOf(item) {
  const sides = item.old ? ["old", "new"] : ["new"];
  // A row of the grid for each part, so that the two runs' parts stand side by side.
  const parts = [
    (side, name) => item.old && el("h3", {}, el("i", { class: `key ${name}` }), `${name} run`),
    answerOf,
    scoresOf,
    citationsOf,
    (side) => passagesOf(item, side),
  ];
  const columns = sides.map((name) =>
    el("div", { class: `side ${name}` }, parts.map((part) => el("div", {}, part(item[name], name)))),
  );
  const facts = [`item ${item.id}`, item.slice, !item.answerable && "unanswerable"];
  if (item.gold.length) facts.push(`gold: ${item.gold.join(", ")}`);
  if (item.new.cause) facts.push(`cause: ${item.new.cause.replaceAll("_", " ")}`);
  return el(
    "div",
    { class: "turn", lang: item.language },
    el("p", { class: "quiet" }, facts.filter(Boolean).join(" · ")),
    item.history.length > 0 &&
      field("Earlier turns", item.history.map(([q, a]) => prose(`Q: ${texts[q]}\nA: ${texts[a] ?? ""}`))),
    field("Question", prose(texts[item.question])),
    item.references.length > 0 && field("Reference", item.references.map((text) => prose(texts[text]))),
    el("div", { class: "sides" }, columns),
  );
}

function conversationOf(chosen) {
  const turns = items.filter((item) => item.talk === chosen.talk);
  if (turns.length === 1) return [turnOf(chosen)];
  return turns.map((item) => {
    const title = el("summary", { lang: item.language }, `Turn ${item.turn}: ${texts[item.question]}`);
    return el("details", item === chosen ? { open: "" } : {}, title, turnOf(item));
  });
}
