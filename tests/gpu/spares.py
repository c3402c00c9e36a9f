"""PyTorch programs that start before the first test, so that their imports all overlap.

A test declares them with the mark `spares({NAME: ENVIRONMENT})`. One has no context on the GPU, and
so neither memory nor counters, until it is given a command.
"""

import contextlib

from tests.harness import TORCH_LOOPS, start


class Spares(contextlib.ExitStack):
    def __init__(self, directory, environments):
        super().__init__()
        self.directory, self.waiting = directory, {}
        for name, env in environments.items():
            life = self.enter_context(contextlib.ExitStack())
            with self.log(name).open("w") as log:
                program = life.enter_context(start(*TORCH_LOOPS, "--spare", env=env, stderr=log))
            self.waiting[name] = life, program

    def log(self, name):
        return self.directory / f"pytorch-{name}.log"

    def wait_for_imports(self):
        for _, program in self.waiting.values():
            program.stdout.readline()

    @contextlib.contextmanager
    def take(self, name):
        """Gives the program, once, and ends it with the block."""
        life, program = self.waiting.pop(name)
        with life:
            try:
                yield program
            except BaseException:
                print(f"{name} has status {program.poll()}:", self.log(name).read_text()[-2000:])
                raise
