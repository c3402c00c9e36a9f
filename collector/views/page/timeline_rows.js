// Decides which tracks the timeline shows, and in which order.
/* global TRACK_CALLS, TRACK_QUEUE, TRACK_STREAM, busySums, entryOf, inScope, isOn, processTitle, remembered */
/* global report, scope, slicesOf, sumOf, textOrder, timeline */
/* exported linkedSlices */
"use strict";

/** @typedef {{title: string, track?: Track}} TimelineRow A row without a track heads a process's. */

// A library may take turns on dozens of streams, whose rows would push all others out of sight.
const MINOR_STREAM = 0.01; // of the time of its GPU's operations
const LEAST_TO_FOLD = 4;

/**
 * The slices of several tracks, in as few lanes as they fit.
 * @param {Track[]} tracks @returns {Track[]}
 */
function foldTracks(tracks) {
  const all = tracks.flatMap(track =>
    Array.from(slicesOf(track).starts, (start, index) => ({ start, index, own: slicesOf(track) })),
  );
  const name = `GPU ${tracks[0].device}, ${new Set(tracks.map(track => track.number)).size} minor streams`;
  /** @type {{end: number, members: typeof all}[]} */
  const lanes = [];

  for (const slice of all.sort((a, b) => a.start - b.start)) {
    const lane =
      lanes.find(({ end }) => end <= slice.start) || lanes[lanes.push({ end: 0, members: [] }) - 1];
    lane.end = slice.own.ends[slice.index];
    lane.members.push(slice);
  }
  return lanes.map(({ end, members }, lane) => {
    const [starts, ends, looks, calls, values] = /** @type {const} */ ([
      "starts",
      "ends",
      "looks",
      "calls",
      "values",
    ]).map(column => Float64Array.from(members, ({ own, index }) => own[column][index]));

    return {
      ...tracks[0],
      name,
      lane,
      number: Number.MAX_SAFE_INTEGER,
      start_ns: starts[0],
      end_ns: end,
      count: members.length,
      isMinor: false,
      isFolded: true,
      slices: { starts, ends, looks, calls, values, busyBefore: busySums(starts, ends) },
    };
  });
}

/** The recording's tracks, and then those into which minor streams are folded. */
const allTracks = () =>
  remembered("tracks", [], () => {
    /** @type {Map<string, Track[]>} */
    const byGpu = new Map();

    for (const track of timeline.tracks.filter(each => each.kind === TRACK_STREAM)) {
      entryOf(byGpu, `${track.process} ${track.device}`, () => []).push(track);
    }
    return timeline.tracks.concat(
      [...byGpu.values()]
        .filter(tracks => tracks.length > LEAST_TO_FOLD)
        .flatMap(tracks => {
          /** @type {Map<number, number>} */
          const busy = new Map();
          for (const track of tracks)
            busy.set(track.number, (busy.get(track.number) || 0) + slicesOf(track).busyBefore[track.count]);
          const least = MINOR_STREAM * sumOf([...busy.values()], ns => ns);
          const minor = tracks.filter(track => (busy.get(track.number) || 0) < least);

          if (minor.filter(track => !track.lane).length < LEAST_TO_FOLD) return [];
          for (const track of minor) track.isMinor = true;
          return foldTracks(minor);
        }),
    );
  });

/** The GPU's tracks come before the threads, of which there can be a screenful. */
const timelineRows = () =>
  remembered("timeline rows", [scope().key, isOn("queues"), isOn("apart")], () => {
    const queued = new Set(
      timeline.tracks.filter(track => track.kind === TRACK_QUEUE).map(track => track.process),
    );
    const [byQueue, isApart] = [isOn("queues"), isOn("apart")];
    const tracks = inScope(allTracks())
      .filter(track => track.kind !== (byQueue && queued.has(track.process) ? TRACK_STREAM : TRACK_QUEUE))
      .filter(track => !(isApart ? track.isFolded : track.isMinor))
      .sort(
        (a, b) =>
          (a.rank || 0) - (b.rank || 0) ||
          a.pid - b.pid ||
          a.process - b.process ||
          Number(b.kind > TRACK_CALLS) - Number(a.kind > TRACK_CALLS) ||
          a.device - b.device ||
          a.number - b.number ||
          a.kind - b.kind ||
          textOrder.compare(a.name, b.name) ||
          a.lane - b.lane,
      );

    return tracks.flatMap(
      (track, i) =>
        /** @type {TimelineRow[]} */ ([
          ...(report.processes.length > 1 && (!i || tracks[i - 1].process !== track.process)
            ? [{ title: processTitle(track) }]
            : []),
          { title: track.lane ? "" : track.name, track },
        ]),
    );
  });

const shownTracks = () => timelineRows().flatMap(row => (row.track ? [row.track] : []));

/**
 * The call and the operations that go with a slice, among the tracks that are shown.
 * @param {SliceAt} slice
 */
function linkedSlices({ track, index }) {
  const call = slicesOf(track).calls[index];
  /** @type {SliceAt[]} */
  const linked = [];

  for (const other of call ? shownTracks().filter(each => each.process === track.process) : []) {
    const { calls } = slicesOf(other);
    for (let at = calls.indexOf(call); at >= 0; at = calls.indexOf(call, at + 1))
      linked.push({ track: other, index: at });
  }
  return {
    call: linked.find(each => each.track.kind === TRACK_CALLS),
    operations: linked.filter(each => each.track.kind > TRACK_CALLS),
  };
}
