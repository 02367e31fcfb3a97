// The times in trend charts, in the reader's own zone.

for (const chart of document.querySelectorAll("figure svg")) {
  const ticks = [...chart.querySelectorAll("text[data-time]")];
  const times = ticks.map((tick) => localTime(tick.dataset.time));
  const oneDay = new Set(times.map((time) => time.slice(0, 10))).size === 1;
  ticks.forEach((tick, place) => (tick.textContent = oneDay ? times[place].slice(11) : times[place].slice(5, 10)));
  for (const point of chart.querySelectorAll("[aria-label][data-time]")) {
    const tip = point.getAttribute("aria-label");
    point.setAttribute("aria-label", tip.replace(/[\d-]{10} [\d:]{5} UTC/, localTime(point.dataset.time)));
  }
}
