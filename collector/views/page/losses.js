// Says in words what was lost. A test checks that every cause which the collector counts is here.
/* global addSection, addTable, asCount, numberColumn, report, sayNotNarrowed, scope */
/* exported drawLosses */
"use strict";

const LOSS_MEANINGS = new Map(
  Object.entries({
    ring_full_events: "Events that were dropped because the collector fell behind",
    ring_full_kernels: "Kernels that were dropped because the collector fell behind",
    bad_events: "Events that were unreadable or malformed",
    cupti_dropped_records: "Records that CUPTI dropped or left unreadable",
    map_full_launches:
      "Launches that were not timed, because too many others were still waiting for their kernels",
    expired_launches: "Launches whose kernels did not come in time, as with a graph that has none",
    abandoned_launches: "Launches whose kernels had not run when the program exited",
    unfinished_launches: "Launches whose kernels had not run when the process died or the recording ended",
    untimed_launches: "Launches for which CUPTI gave no usable time",
    untimed_kernels: "Kernels for which CUPTI gave no usable time",
    unmatched_kernels: "Kernels whose launch was never seen",
    partial_graph_kernels: "Kernels that were left out because others of the same graph launch were lost",
    thread_limit_launches: "Launches from more threads than the agent can follow",
    name_limit_lookups: "Times that a name could not be kept, because the agent's table of names was full",
    collector_limit_kernels: "Kernels beyond the most that the collector holds",
    collector_limit_entries: "Names, stacks and launch sites beyond the most that the collector holds",
    timeline_untimed_entries:
      "Calls, operations and ranges that the timeline lacks, since they had no usable time",
    timeline_limit_entries: "Calls, operations and ranges beyond the most that a timeline holds",
    timeline_unmatched_kernels: "Kernels in the timeline whose launch call is missing",
    timeline_unfinished_launches: "Launch calls in the timeline whose work on the GPU is missing",
    pc_dropped_samples: "PC samples that did not fit the GPU's buffer",
    pc_unattributed_samples: "PC samples in code that CUPTI could not name, which count for no kernel",
    pc_over_rate_samples: "PC samples beyond the rate that was set",
    pc_limit_samples: "PC samples beyond the most lines and stall reasons that a report holds",
    unfollowed_allocations: "GPU allocations that have no line, because too many others were live",
    failed_symbol_lookups: "Files or frames whose symbols could not be read",
  }),
);

const lossesSeen = () =>
  Object.entries(report.lost)
    .filter(([, count]) => count)
    .map(([cause, count]) => ({
      cause,
      count,
      meaning: LOSS_MEANINGS.get(cause) || "A loss that this version of gputap does not know",
    }));

/** @param {Element} parent */
function drawLosses(parent) {
  const rows = lossesSeen();
  if (!rows.length) return;
  const section = addSection(parent, "losses", "What was lost");

  if (scope().isNarrowed) {
    sayNotNarrowed(section, "The recording lost some data, but the counts of that");
    return;
  }
  addTable(section, {
    id: "loss-table",
    noun: "loss",
    rows,
    columns: [
      numberColumn("Count", row => row.count, asCount),
      { title: "What", text: row => row.meaning, style: "wide" },
      { title: "In JSON and metrics", text: row => row.cause, style: "text faint" },
    ],
  });
}
