// The buttons that make a run the baseline, or delete it.

for (const button of document.querySelectorAll("[data-post]")) {
  button.addEventListener("click", async () => {
    const runs = button.dataset.runs?.split(" ");
    button.disabled = true;
    if (!(await post(button.dataset.post, { runs }))) button.disabled = false;
    else if (runs) location.replace("/");
    else location.reload();
  });
}
