// Uses the HTML report as a person would, and leaves what it saw in the page.
(async () => {
  const pause = () => new Promise(resolve => setTimeout(resolve, 300));
  const all = selector => [...document.querySelectorAll(selector)];
  const rows = () => all("#kernels td.name").map(cell => cell.textContent);
  const plain = () => all("#flame g").find(frame => frame.getAttribute("name") === "plain");

  await pause();
  const seen = {
    title: document.title,
    images: all("img, b").length,
    rows: rows(),
    frames: all("#flame g").map(frame => frame.getAttribute("name")),
  };
  const gpuTime = all("#kernels th button").find(button => button.textContent === "GPU time");
  gpuTime.click();
  gpuTime.click();
  seen.sorted = rows();

  const width = plain().getAttribute("width");
  plain().dispatchEvent(new MouseEvent("click"));
  await pause();
  seen.zoom = plain().getAttribute("width") / width;
  document.getElementById("reset").click();

  document.getElementById("search").value = "PLAIN";
  document.getElementById("search").dispatchEvent(new Event("input"));
  seen.found = rows();
  seen.matches = document.getElementById("matches").textContent;

  const output = document.body.appendChild(document.createElement("pre"));
  output.id = "seen";
  output.textContent = JSON.stringify(seen);
})();
