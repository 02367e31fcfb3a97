// Starting a run. The server gives the same job to a second request for the same choices.

const start = byId("start");

start.addEventListener("click", async () => {
  start.disabled = true;
  const reply = await post("/new/start", { ...start.dataset });
  // The job takes this page's place in the history, so that Back leads to the form and not to this button.
  if (reply) location.replace(reply.address);
  else start.disabled = false;
});
