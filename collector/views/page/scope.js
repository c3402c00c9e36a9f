// Narrows the page to some processes: the address's `only` is "pid-917", "rank-3", "pod-web-0" and so on.
/* global add, addLink, addNote, addStyled, address, asCount, asTime, byId, counted, entryOf, keyOf, remembered */
/* global report, stacks, sumOf */
/* exported addProcessLink, describeGpuWhole, drawScopeList, groupOf, inScope, sayNone, sayNotNarrowed */
"use strict";

/**
 * @typedef {Owner & {name: string, group?: string, labels: Record<string, string>, tracing: string,
 *     launched: boolean, ended: string | null, ended_abruptly: boolean, steps: Steps | null, idle_share: number | null,
 *     idle_lines: {idle_ns: number, share: number, range: string | null, source: Source}[]}} Process
 * @typedef {{key: string, heading: string, title: string, text: string, members: Process[]}} Choice
 */

const LABEL_HEADINGS = {
  pod: "Pods",
  container: "Containers",
  namespace: "Namespaces",
  host: "Hosts",
  slurm_job: "Slurm jobs",
  rank: "Ranks",
};

/** @param {Owner} owner */
const rankOrPid = ({ pid, rank }) => (rank === null ? `PID ${pid}` : `rank ${rank}`);

/** Each process by its number, with a key and a title that no other has. */
const identities = () =>
  remembered("identities", [], () => {
    /** @type {Map<string, Process[]>} */
    const alike = new Map();
    /** @type {Map<number, {process: Process, key: string, title: string}>} */
    const found = new Map();

    for (const process of report.processes) entryOf(alike, rankOrPid(process), () => []).push(process);
    for (const [title, processes] of alike) {
      processes.forEach((process, index) => {
        const { pid, rank, labels } = process,
          isAlone = processes.length === 1;
        const key = (rank === null ? `pid-${pid}` : `rank-${rank}`) + (isAlone ? "" : `.${index + 1}`);
        const place = labels.pod || labels.host;

        found.set(process.process, {
          process,
          key,
          title: isAlone ? title : `${title} #${index + 1}${place ? ` on ${place}` : ""}`,
        });
      });
    }
    return found;
  });

/** @param {{process: number}} owner */
const identityOf = owner => identities().get(owner.process);

/** @param {Owner} owner */
const processTitle = owner => (identityOf(owner) || { title: rankOrPid(owner) }).title;

/**
 * Its title under --split, or "".
 * @param {number} process
 */
function groupOf(process) {
  const identity = identityOf({ process });
  return (identity && identity.process.group) || "";
}

/**
 * As it was when the recording ended. A trace does not say.
 * @param {Process} process
 */
function stateOf({ ended, ended_abruptly, tracing }) {
  if (ended) return ended_abruptly ? "ended abruptly" : "ended";
  return tracing === "torch.profiler" ? "" : "running";
}

/** @param {Process[]} members */
function describeMembers(members) {
  const ended = members.filter(process => process.ended).length;
  return counted(members.length, "process", "processes") + (ended ? `, ${asCount(ended)} ended` : "");
}

/** What the page can be narrowed to, by its key. */
const choices = () =>
  remembered("choices", [], () => {
    /** @type {Map<string, Choice>} */
    const found = new Map();
    const inOrder = [...identities().values()].sort(
      ({ process: a }, { process: b }) =>
        (a.rank === null ? -1 : a.rank) - (b.rank === null ? -1 : b.rank) || a.pid - b.pid,
    );

    for (const [label, heading] of Object.entries(LABEL_HEADINGS)) {
      for (const { process } of inOrder.filter(each => each.process.labels[label])) {
        const key = `${label}-${process.labels[label]}`,
          title = `${label.replace("_", " ")} ${process.labels[label]}`;
        entryOf(found, key, () => ({ key, heading, title, text: "", members: [] })).members.push(process);
      }
    }
    for (const choice of found.values()) choice.text = `${choice.title}: ${describeMembers(choice.members)}`;
    for (const { process, key, title } of inOrder) {
      const { name, pid, rank, labels } = process;
      const facts = [name, rank !== null && `PID ${pid}`, labels.pod || labels.host, stateOf(process)];

      found.delete(key); // a rank of one process is listed as that process
      found.set(key, {
        key,
        heading: "Processes",
        title,
        text: `${title}: ${facts.filter(Boolean).join(", ")}`,
        members: [process],
      });
    }
    return found;
  });

/** The processes that are shown. A key that this data lacks leaves none. */
const scope = () =>
  remembered("scope", [address.get("only")], () => {
    const key = address.get("only"),
      choice = choices().get(key);
    const processes = !key ? report.processes : choice ? choice.members : [];
    const isUnknown = Boolean(key) && !choice;
    const usualTitle = processes.length === 1 ? processTitle(processes[0]) : "all processes";
    const ids = new Set(processes.map(process => process.process));

    return {
      key,
      processes,
      isUnknown,
      ids,
      lacksKernels: report.processes.some(process => process.launched && !ids.has(process.process)),
      isNarrowed: isUnknown || processes.length < report.processes.length,
      title: choice ? choice.title : key || usualTitle,
    };
  });

/** @template {{process: number}} Row @param {Row[]} rows */
function inScope(rows) {
  const { ids, isNarrowed } = scope();
  return isNarrowed ? rows.filter(row => ids.has(row.process)) : rows;
}

/** @param {"gpu" | "idle" | "memory"} kind */
const pathsInScope = kind =>
  remembered(`${kind} paths`, [scope().key], () => {
    const { ids, isNarrowed } = scope();
    return isNarrowed ? stacks[kind].filter(([process]) => ids.has(process)) : stacks[kind];
  });

/** What a share of the GPU time is of. */
const wholeGpuNs = () =>
  remembered("whole", [scope().key], () =>
    scope().lacksKernels ? sumOf(pathsInScope("gpu"), path => path[2]) : report.whole_gpu_ns,
  );

/** "the 1.20 s of GPU time in rank 3". With --kernel, only the whole recording knows of other kernels. */
function describeGpuWhole() {
  const isOfSome = scope().lacksKernels && report.whole_gpu_ns !== report.gpu_ns;
  const which = isOfSome ? "that the kernels chosen by --kernel have " : "";

  return `the ${asTime(wholeGpuNs())} of GPU time ${which}in ${scope().title}`;
}

/**
 * A link that narrows the page to a process.
 * @param {Element} parent @param {Owner} owner
 */
function addProcessLink(parent, owner) {
  const identity = identityOf(owner);

  if (!identity || report.processes.length < 2) return add(parent, "span", processTitle(owner));
  return addLink(parent, identity.title, { only: identity.key });
}

const scopeOrRecording = () => (scope().isNarrowed ? scope().title : "this recording");

/**
 * Stands in for something that is empty.
 * @param {Element} parent @param {string} noun
 */
function sayNone(parent, noun) {
  const note = addStyled(parent, "p", "faint empty", `There is no ${noun} in ${scopeOrRecording()}. `);
  if (scope().isNarrowed) addLink(note, "Show all processes", { only: null });
}

/**
 * Stands in for figures that are not kept by process.
 * @param {Element} parent @param {string} what
 */
function sayNotNarrowed(parent, what) {
  const note = addNote(parent, `${what} cannot be narrowed to ${scope().title}. `);

  note.classList.add("not-narrowed");
  addLink(note, "Show all processes", { only: null });
}

/** Leaves the list alone if nothing in it has changed, since it may be open. */
function drawScopeList() {
  const list = byId("only"),
    { key, isUnknown } = scope();
  const listed = [
    ...choices().values(),
    ...(isUnknown ? [{ key, heading: "Not in this recording", text: key }] : []),
  ];
  const all =
    report.processes.length === 1
      ? `All: ${listed[choices().size - 1].text}`
      : `All ${describeMembers(report.processes)}`;
  const content = keyOf(all + listed.map(choice => choice.key + choice.text).join());

  if (list.dataset.content !== content) {
    /** @type {Map<string, HTMLElement>} */
    const groups = new Map();

    list.dataset.content = content;
    list.replaceChildren();
    add(list, "option", all).setAttribute("value", "");
    for (const choice of listed) {
      const group = entryOf(groups, choice.heading, () =>
        Object.assign(add(list, "optgroup"), { label: choice.heading }),
      );
      add(group, "option", choice.text).setAttribute("value", choice.key);
    }
  }
  if (list.value !== key) list.value = key;
}
