// Keeps serve's page up to date, and moves it through the store. The query string says what is
// shown; the #fragment belongs to the report, and is carried along.
/* global byId, showReport, drawBar, drawMode, asMoment, searchFor */
/* exported startLive */
"use strict";

function startLive() {
  const RETRY_MS = 3000, SLOW_MS = 10000;
  /** @param {Document} source @returns {Live} */
  const readLive = source => JSON.parse(/** @type {Element} */ (source.getElementById("live-data")).textContent || "");

  let live = readLive(document);
  let shownSearch = location.search, askedSearch = location.search;
  let isPaused = false, trouble = "", timer = 0;
  /** @type {AbortController | undefined} */
  let underWay;

  /** @param {string} why or "" if all is well */
  function setTrouble(why) {
    const kept = live.problem ? "" : ` This is still the data as of ${asMoment(live.to).slice(11, 19)} UTC.`;

    if (why !== trouble) byId("live-trouble").textContent = why && why + kept;
    byId("live-trouble").hidden = !why;
    trouble = why;
    drawMode(live, isPaused, Boolean(trouble));
  }

  /** The address may hold a user and password, which fetch refuses; the browser sends them anyway. */
  const here = () => location.origin + location.pathname;

  /** @param {string} search @param {"pushState" | "replaceState"} how */
  function writeAddress(search, how) {
    const address = new URL(document.URL);

    address.search = askedSearch = search;
    history[how](null, "", address);
  }

  /**
   * A page that nobody sees asks for nothing.
   * @param {number} ms
   */
  function loadLater(ms) {
    const isWanted = shownSearch !== askedSearch || (live.is_live && !isPaused);

    clearTimeout(timer);
    if (isWanted && !document.hidden) timer = setTimeout(load, ms);
  }

  /** A moment such as "10m ago" becomes the one that it meant, so that the address keeps its meaning. */
  function settle() {
    if (live.at) writeAddress(searchFor(live.span, { at: asMoment(live.at) }), "replaceState");
    shownSearch = askedSearch;
    drawBar(live);
    setTrouble("");
  }

  /**
   * Returns the page, or why there is none.
   * @param {AbortSignal} signal
   */
  async function fetchPage(signal) {
    try {
      const answer = await fetch(here() + askedSearch, { signal, headers: { Accept: "text/html" } });
      const text = await answer.text(), source = new DOMParser().parseFromString(text, "text/html");
      const isPlain = (answer.headers.get("Content-Type") || "").startsWith("text/plain");

      if (!isPlain && source.getElementById("live-data")) return { source };
      if (answer.status === 401) return { why: "The server refuses the token. Reload to give another.", isFinal: true };
      return { why: `The server answers ${answer.status}${isPlain ? ` (${text.trim().slice(0, 300)})` : ""}. Trying again.` };
    } catch {
      return { why: "The server is not answering. Trying again." };
    }
  }

  function cancel() {
    clearTimeout(timer);
    if (underWay) underWay.abort();
    underWay = undefined;
    byId("live-busy").textContent = "";
  }

  async function load() {
    cancel();

    const request = (underWay = new AbortController());
    byId("live-busy").textContent = shownSearch === askedSearch ? "" : "Loading…";
    timer = setTimeout(() => setTrouble("The server is not answering. Still waiting."), SLOW_MS);

    const { source, why, isFinal } = await fetchPage(request.signal);
    if (underWay !== request) return;
    cancel();
    if (!source) {
      setTrouble(why);
      if (!isFinal) loadLater(RETRY_MS);
      return;
    }
    live = readLive(source);
    settle(); // first, since a report that is hidden has no width to draw in
    loadLater(live.refresh * 1000);
    showReport(source);
  }

  /** @param {string} search */
  function go(search) {
    if (search !== askedSearch) writeAddress(search, "pushState");
    isPaused = false;
    load();
  }

  /** @param {number | null} moment null for the present */
  const goTo = (moment, span = live.span) => go(searchFor(span, { at: moment ? asMoment(moment) : "" }));

  function togglePause() {
    isPaused = !isPaused;
    drawMode(live, isPaused, Boolean(trouble));
    if (!isPaused) load();
    else if (shownSearch === askedSearch) cancel();
  }

  function connectControls() {
    const slider = byId("live-slider");

    byId("live-pause").onclick = togglePause;
    byId("live-now").onclick = () => goTo(null);
    byId("live-span").onchange = () => goTo(live.at, Number(byId("live-span").value));
    byId("live-earlier").onclick = () => void (live.store && live.store.earlier && goTo(live.store.earlier));
    byId("live-later").onclick = () => void (live.store && !live.is_live && goTo(live.store.later));
    byId("live-form").onsubmit = event => {
      event.preventDefault();
      go(searchFor(live.span, { at: byId("live-moment").value.trim() }));
    };
    slider.oninput = () => (byId("live-moment").value = asMoment(Number(slider.value)).slice(0, 19).replace("T", " "));
    slider.onchange = () => goTo(Number(slider.value));
    byId("live-timeline-list").onclick = event => {
      const link = event.target;

      if (!(link instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      go(link.search);
    };
  }

  byId("live").append(/** @type {HTMLTemplateElement} */ (document.getElementById("live-bar")).content);
  byId("live").hidden = false;
  connectControls();
  addEventListener("popstate", () => {
    if (location.search === askedSearch) return;
    askedSearch = location.search;
    // A browser need not announce a new fragment when the query string changes with it.
    dispatchEvent(new HashChangeEvent("hashchange"));
    go(askedSearch);
  });
  document.addEventListener("visibilitychange", () => underWay || loadLater(0));
  settle();
  loadLater(live.refresh * 1000);
}
