"""What an agent with PARCAGPU_DEBUG has said about its visits."""

import re
import statistics

VISIT = re.compile(r"visit \d+ (began|ended), holding threads for ([\d.]+) ms")


class VisitLog:
    def __init__(self, path):
        self.path = path

    def text(self):
        return self.path.read_text(errors="replace")

    def holds(self, event):
        """For how many milliseconds threads were held each time that a visit began, or ended."""
        return [float(ms) for each, ms in VISIT.findall(self.text()) if each == event]

    def visits(self):
        return len(self.holds("ended"))

    def has_left(self):
        """Whether CUPTI and the front have both been in the process, and are out."""
        text = self.text()
        is_gone = text.rfind("the front is gone") > text.rfind("the front is in place") >= 0
        return is_gone and len(self.holds("began")) == self.visits()

    def summary(self):
        parts = [f"{self.visits()} visits"]
        for event in "began", "ended":
            if holds := self.holds(event):
                median = statistics.median(holds)
                parts.append(f"held {median:.1f} ms as they {event}, at most {max(holds):.1f}")
        return "; ".join(parts)

    def tail(self):
        """The last lines, and before them the last of each other kind, with how often it came."""
        lines, kinds = self.text().splitlines(), {}
        for line in lines[:-8]:
            kinds.setdefault(re.sub(r"[\d.]+", "", line), []).append(line)
        earlier = [f"{len(each)}× {each[-1]}" for each in kinds.values()]
        return "\n".join(line[:240] for line in earlier[-20:] + lines[-8:])
