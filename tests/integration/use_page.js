// Uses the HTML report as a person would, and leaves what it saw in the page.
/* exported use, useProfile, useTimeline, useFindings, useInside, useSteps, useRanks, useGpus, useCounters */
/* exported useMemory, usePauses */

const pause = () => new Promise(resolve => setTimeout(resolve, 300));
const one = selector => document.querySelector(selector);
const all = selector => [...document.querySelectorAll(selector)];
const textsOf = selector => all(selector).map(element => element.textContent);
const panelTitle = () => (one("#inside").hidden ? null : one("#inside h2").textContent);

function use(action) {
  const seen = { errors: [] };

  window.onerror = message => { seen.errors.push(message); };
  window.onload = async () => {
    await pause();
    await action(seen).catch(error => seen.errors.push(error.stack));
    const output = document.body.appendChild(document.createElement("pre"));
    output.id = "seen";
    output.textContent = JSON.stringify({ ...seen, injected: all("img, b").length });
  };
}

async function useProfile(seen) {
  const rows = () => textsOf("#kernels td.name");
  const plain = () => all("#flame g").find(frame => frame.getAttribute("name") === "plain");

  seen.title = document.title;
  seen.rows = rows();
  seen.frames = all("#flame g").map(frame => frame.getAttribute("name"));
  seen.hidden = all("section[hidden]").map(section => section.id);
  const gpuTime = all("#kernels th button").find(button => button.textContent === "GPU time");
  gpuTime.click();
  gpuTime.click();
  seen.sorted = rows();

  const width = plain().getAttribute("width");
  plain().dispatchEvent(new MouseEvent("click"));
  await pause();
  seen.zoom = plain().getAttribute("width") / width;
  seen.panel = panelTitle();
  one("#reset").click();

  one("#search").value = "PLAIN";
  one("#search").dispatchEvent(new Event("input"));
  seen.found = rows();
  seen.matches = one("#matches").textContent;
}

function mouse(type, [x, y], more = {}) {
  const { left, top } = one("#canvas").getBoundingClientRect();
  const Kind = type === "wheel" ? WheelEvent : MouseEvent;
  one("#canvas").dispatchEvent(new Kind(type, { clientX: left + x, clientY: top + y, ...more }));
}

function pointAt(place) {
  one("#pointed").textContent = "";
  mouse("mousemove", place);
  return one("#pointed").textContent;
}

/** Moves the pointer over the timeline. Returns the first place where each text was shown. */
function sweep() {
  const places = new Map();

  for (let y = 10; y < one("#canvas").clientHeight; y += 18) {
    for (let x = 0; x < one("#canvas").clientWidth; x += 8) {
      const text = pointAt([x, y]);
      if (text && !places.has(text)) places.set(text, [x + 8, y]);
    }
  }
  return places;
}

/** The first row must have two long kernels, one after the other. */
async function useTimeline(seen) {
  const spanAfter = action => {
    action();
    return one("#visible").textContent;
  };
  const click = (from, to) => {
    mouse("mousedown", from);
    mouse("click", to);
    return panelTitle();
  };
  const places = sweep();
  const [first, second] = [...places].filter(([text]) => text.includes("; grid ")).map(([, place]) => place);

  seen.pointed = [...places.keys()];
  seen.legend = textsOf("#categories span");
  seen.dragged = click(second, first);
  seen.clicked = [click(first, first), click(second, second)];
  seen.spans = [
    spanAfter(() => one("#reset").click()),
    spanAfter(() => one("#closer").click()),
    spanAfter(() => one("#farther").click()),
    spanAfter(() => mouse("wheel", second, { deltaY: -100 })),
  ];
  seen.moved = [pointAt(second)];
  mouse("mousemove", second, { buttons: 1, movementX: 100 });
  seen.moved.push(pointAt(second));

  one("#reset").click();
  one("#queues").click();
  seen.byQueue = [pointAt(second), click(first, first)];
}

async function useFindings(seen) {
  seen.findings = textsOf("#findings article");
  seen.gap = one("#concurrency tr.link td").textContent;
  one("#concurrency tr.link").click();
  seen.span = one("#visible").textContent;
}

async function useInside(seen) {
  one("#kernels tbody tr").click();
  seen.title = panelTitle();
  seen.rows = all("#inside tr").map(row => [...row.children].map(cell => cell.textContent));
  one("#inside button").click();
  seen.closed = [panelTitle()];
  one("#kernels tbody tr").click();
  document.dispatchEvent(new KeyboardEvent("keydown", { key: "Escape" }));
  seen.closed.push(panelTitle());
}

async function useSteps(seen) {
  seen.step = textsOf("#step-table td");
  seen.modules = textsOf("#totals details[open] td.wide");
  seen.idle = all("#idle-flame g").map(frame => frame.getAttribute("name"));
}

async function useRanks(seen) {
  seen.verdict = one("#ranks > p:not(.legend)").textContent;
  seen.ranks = all("#ranks tr").slice(1).map(row => row.firstChild.textContent);
  seen.bars = all("#ranks .bar").map(bar => [...bar.children].map(part => part.offsetWidth / bar.offsetWidth));
  seen.collectives = textsOf("#collectives td.wide");
  seen.findings = textsOf("#findings article dd:first-of-type");
  seen.frames = all("#flame g").map(frame => frame.getAttribute("name"));
  seen.rows = textsOf("#kernels td.name");
}

async function useGpus(seen) {
  seen.row = textsOf("#gpu-table td");
  seen.lines = textsOf("#gpus .legend span");
  seen.heights = all("#gpus path:not(.grid)").map(path => path.getBBox().height);
}

async function useCounters(seen) {
  seen.row = textsOf("#kernels tbody tr:first-child td");
  one("#kernels tbody tr").click();
  seen.inside = one("#inside").textContent;
}

async function useMemory(seen) {
  seen.holders = textsOf("#memory td.wide");
  seen.frames = all("#memory-flame g").map(frame => frame.getAttribute("name"));
}

async function usePauses(seen) {
  seen.heading = one("#pauses h3").textContent;
  seen.rows = textsOf("#pauses summary");
}
