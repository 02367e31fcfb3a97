// What every page has: its messages, local times, building elements, and the tips and keys of charts.

const byId = (id) => document.getElementById(id);

const MESSAGES = JSON.parse(byId("messages").textContent);

/** The message in the page's language, with its {placeholders} filled in. It must be written in double quotes. */
function tr(message, values = {}) {
  return (MESSAGES[message] ?? message).replace(/\{(\w+)\}/g, (whole, name) => values[name] ?? whole);
}

/** A time in the reader's own zone, as in 2027-01-02 14:05. */
function localTime(time) {
  const moment = new Date(time);
  return new Date(moment - moment.getTimezoneOffset() * 60_000).toISOString().slice(0, 16).replace("T", " ");
}

for (const time of document.querySelectorAll("time[datetime]")) {
  time.title = time.textContent;
  time.textContent = localTime(time.dateTime);
}

/** Strings among the children become text nodes, so users' markup stays text. */
function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child || child === ""));
  return node;
}

function field(title, ...content) {
  return el("div", { class: "field" }, el("h4", {}, title), content);
}

function prose(text) {
  return el("p", { class: "prose" }, text);
}

function showTip(event) {
  const mark = event.target.closest?.("svg [tabindex]");
  const tip = byId("tip");
  tip.hidden = !mark;
  if (!mark) return;
  tip.textContent = mark.getAttribute("aria-label");
  const box = mark.getBoundingClientRect();
  const left = box.left + box.width / 2 - tip.offsetWidth / 2;
  tip.style.left = `${Math.max(4, Math.min(left, innerWidth - tip.offsetWidth - 20)) + scrollX}px`;
  tip.style.top = `${box.top + scrollY - tip.offsetHeight - 6}px`;
}

document.addEventListener("pointerover", showTip);
document.addEventListener("focusin", showTip);
document.addEventListener("click", ({ target }) => {
  if (target.dataset.href) location.href = target.dataset.href;
});

// A chart is one tab stop, and the arrow keys move within it.
for (const chart of document.querySelectorAll("figure svg")) {
  const marks = [...chart.querySelectorAll("[tabindex]")];
  marks[0]?.setAttribute("tabindex", 0);
  chart.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) marks[marks.indexOf(event.target) + step]?.focus();
    else if (["Enter", " "].includes(event.key)) event.target.dispatchEvent(new Event("click", { bubbles: true }));
    else return;
    event.preventDefault();
  });
}
