"""What must hold of the stream examples' recordings, whether they are fresh or stored."""

from tests.harness import ROOT

# Each finding's example, and what is on the source line that the finding must name.
EXAMPLES = {
    "hardware-queues": "work<<<",
    "default-stream": "work<<<1, 32>>>",
    "over-synchronization": "cudaStreamSynchronize",
    "pageable-copy": "cudaMemcpyAsync",
    "no-copy-overlap": "cudaMemcpyAsync",
    "launch-bound": "work<<<",
    "saturated": "work<<<",
    "priority": "answer<<<",
}


def ids(profile):
    return [finding["id"] for finding in profile["findings"]]


def assert_findings_are_right(name, slow, fixed):
    assert ids(slow)[:1] == [name] and name not in ids(fixed), (ids(slow), ids(fixed))
    source = slow["findings"][0]["source"]
    lines = (ROOT / f"examples/streams/{name}.cu").read_text().splitlines()
    assert source["file"].endswith(f"{name}.cu") and EXAMPLES[name] in lines[source["line"] - 1]
