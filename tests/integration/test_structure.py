"""scripts/check_includes.py, on small trees with faults planted in them."""

import sys

import pytest

from tests.harness import ROOT, run


def check(tree, files, status):
    for name, text in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text + "\n")
    script = ROOT / "scripts/check_includes.py"
    return run(sys.executable, "-B", script, "cc", "-I.", cwd=tree, status=status).stderr


def test_downward_includes_and_constants_pass(tmp_path):
    files = {
        "agent/worker.c": '#include "agent/sources/pc/pc.h"',
        "agent/sources/pc/pc.c": '#include "pc.h"\nstatic const char *const names[] = {"a"};',
        "agent/sources/pc/pc.h": '#include "agent/sources/source.h"',
        "agent/sources/source.h": '#include "agent/cupti/session.h"',
        "agent/cupti/session.h": '#include "common/cupti_quirks.h"',
        "agent/base/log.c": "static int level;",
        "collector/util/a.c": '#include "common/cupti_quirks.h"\n#include <gputap/events.h>',
        "common/cupti_quirks.h": "",
        "include/gputap/events.h": "",
    }
    assert check(tmp_path, files, 0) == ""


@pytest.mark.parametrize("folder", ["agent/base", "collector/util"])
def test_cycle_of_modules_fails_though_no_header_includes_another(tmp_path, folder):
    files = {f"{folder}/{name}.h": "" for name in "abc"}
    files |= {f"{folder}/{a}.c": f'#include "{folder}/{b}.h"' for a, b in ("ab", "bc", "ca")}
    (fault,) = check(tmp_path, files, 1).splitlines()
    assert fault.startswith("include cycle") and f"{folder}/a -> {folder}/b" in fault


@pytest.mark.parametrize(
    "file, header, why",
    [
        ("collector/profile/a.c", "collector/advice/b.h", "higher layer"),
        ("agent/base/a.c", "agent/b.h", "higher layer"),
        ("agent/sources/a.h", "agent/sources/pc/b.h", "higher layer"),
        ("common/a.c", "agent/base/b.h", "higher layer"),
        ("agent/front/a.c", "agent/cupti/b.h", "peer"),
        ("agent/sources/pc/a.h", "agent/sources/kernels/b.h", "peer"),
        ("agent/a.c", "collector/util/b.h", "no layer"),
        ("collector/a.c", "agent/base/b.h", "no layer"),
        ("collector/new/a.c", "common/b.h", "not in LAYERS"),
        ("collector/serve/a.c", "collector/recorder/state.h", "private"),
        ("agent/a.c", "common/cupti_quirks.h", "only agent/cupti"),
        ("agent/sources/a.h", "agent/cupti/api.h", "only agent/cupti"),
    ],
)
def test_forbidden_include_fails(tmp_path, file, header, why):
    for line in f'"{header}"', f"<{header}>", f'"{"../" * file.count("/")}{header}"':
        (fault,) = check(tmp_path, {file: f"#include {line}", header: ""}, 1).splitlines()
        assert fault.startswith(file) and why in fault


@pytest.mark.parametrize("file", ["agent/cupti/a.c", "agent/sources/pc/a.c"])
@pytest.mark.parametrize(
    "source",
    [
        "static int planted;",
        "int planted = 1;",
        'static const char *planted = "a";',
        "static __thread int planted;",
        "int next(void) { static int planted; return planted++; }",
    ],
)
def test_mutable_static_fails(tmp_path, file, source):
    (fault,) = check(tmp_path, {file: source}, 1).splitlines()
    assert fault.startswith(f"{file}: mutable static") and "planted" in fault
