// The runs to compare are kept in the address, and in the links to the other pages.

byId("runs")?.addEventListener("change", ({ currentTarget }) => {
  const chosen = [...new FormData(currentTarget)];
  const withChoice = (from) => {
    const address = new URL(from);
    for (const [side, run] of chosen) address.searchParams.set(side, run);
    return address;
  };
  for (const [side, run] of chosen) byId(side).value = run;
  for (const link of document.querySelectorAll(".paging a")) link.href = withChoice(link.href);
  history.replaceState(null, "", withChoice(location));
});
