"""NVML's figures, from the simulated library and from recordings that are written here."""

import contextlib
import json
import re
import signal

import pytest

from tests.hardware import IDLE, POWER_CAP, SETTING, WARM, add_reading, rank_file
from tests.harness import BUILD, GPUTAP, ROOT, SIMLOAD, finish, has_process, record, report, run
from tests.harness import start, wait_for
from tests.integration.browser import open_page
from tests.integration.serving import new_node
from tests.integration.test_isolation import helpers_of
from tests.jobs import HOST_NS, MS, OWN_NS, Job

NVML = BUILD / "sim/nvml/libnvidia-ml.so.1"
RULES = ROOT / "packaging/prometheus/gputap-hardware.rules.yml"
# The states of the simulated GPUs; tests/sim/nvml.c has them.
HEALTHY, HOT, LIMITED, OLD, FAILING, HANGING, CRASHING, UNLISTED = range(8)
LOAD = SIMLOAD, "--seconds", 300, "--eager-rate", 500, "--graph-rate", 0


def on(gpu, **more):
    return {"GPUTAP_NVML_PATH": NVML, "CUDA_VISIBLE_DEVICES": gpu} | more


def problems(profile):
    return [note for note in profile["notes"] if "GPU itself" in note]


def has_figure(name):
    return lambda profile: profile["gpus"] and profile["gpus"][0]["mean"][name]


def has_problem(text):
    return lambda profile: text in " ".join(problems(profile))


CASES = {
    "healthy": (on(HEALTHY), has_figure("sm_ratio")),
    "mig": (on(HOT, SIM_MIG=1), has_figure("sm_ratio")),
    "old": (on(OLD), has_figure("power_watts")),
    "failing": (on(FAILING), has_problem("NVML fails: GPU is lost")),
    "crashing": (on(CRASHING), has_problem("NVML has crashed")),
    "unlisted": (on(UNLISTED), has_problem("cannot find the GPU: Not Found")),
    "missing": (on(0, GPUTAP_NVML_PATH="/no/such.so"), has_problem("cannot be loaded: /no/such")),
    "wrong": (on(0, GPUTAP_NVML_PATH="libm.so.6"), has_problem("has no nvmlInit_v2")),
    "hanging": (on(HANGING), has_problem("NVML has stopped answering")),
}


def record_until(directory, cases):
    """Records all at once, each until its report meets its condition."""
    paths = {name: directory / f"{name}.gputap" for name in cases}
    with contextlib.ExitStack() as stack:
        collectors = {
            name: stack.enter_context(
                start(GPUTAP, "record", "-q", "-o", paths[name], "--", *LOAD, env=env)
            )
            for name, (env, _) in cases.items()
        }
        for name, (_, condition) in cases.items():
            wait_for(lambda: has_process(paths[name]) and condition(report(paths[name])), name)
            collectors[name].send_signal(signal.SIGTERM)
            _, errors = finish(collectors[name], 128 + signal.SIGTERM)
            assert "NVML" not in errors and "must not reach" not in errors
    return paths


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return record_until(tmp_path_factory.mktemp("hardware"), CASES)


def test_a_recording_has_the_figures_of_its_gpu(recorded):
    profile = report(recorded["healthy"])
    (gpu,), (process,) = profile["gpus"], profile["processes"]
    expected = dict(busy_ratio=1, sm_ratio=0.95, tensor_ratio=0.8, bandwidth_ratio=0.24)
    expected |= dict(power_watts=690, power_limit_watts=700, temperature_celsius=70)
    expected |= dict(sm_clock_hertz=1.5e9, max_sm_clock_hertz=2e9, memory_clock_hertz=2.6e9)
    expected |= dict(memory_used_bytes=20e9, memory_total_bytes=80e9)
    assert {name: gpu["mean"][name] for name in expected} == pytest.approx(expected)
    assert gpu["simulated"] and gpu["uuid"] == "GPU-00000000-0000-0000-0000-000000000000"
    owner = dict(process=process["process"], pid=process["pid"], rank=None)
    assert gpu["used_by"] == [owner | dict(device=0, peak_memory_bytes=2e9)]
    assert gpu["lowered_by"]["power_cap"] == 1 and gpu["lowered_by"]["thermal"] == 0
    series = gpu["series"]
    assert series["end_ns"] == sorted(set(series["end_ns"])) and 0.95 in series["sm_ratio"]
    assert {len(values) for values in series.values()} == {len(series["end_ns"])}
    assert not problems(profile) and "throttled" not in str(profile["findings"])

    text = run(GPUTAP, "report", recorded["healthy"]).stdout
    assert "The whole GPU, with every process on it, from a simulated NVML" in text
    assert re.search(r"100% +95% +80% +24% +20.0/80 +690/700 +1500/2000 +70  GPU 0 in PID", text)


def test_a_mig_instance_has_its_own_use_and_its_boards_clock(recorded):
    profile = report(recorded["mig"])
    (gpu,) = profile["gpus"]
    assert gpu["uuid"].startswith("MIG-") and not problems(profile)
    assert gpu["mean"]["tensor_ratio"] == 0.4 and gpu["mean"]["memory_total_bytes"] == 10e9
    assert gpu["mean"]["sm_clock_hertz"] == 1e9 and gpu["mean"]["busy_ratio"] is None
    assert gpu["lowered_by"]["thermal"] == 1 and gpu["used_by"][0]["peak_memory_bytes"] is None


def test_an_older_gpu_gives_what_it_has(recorded):
    profile = report(recorded["old"])
    mean = profile["gpus"][0]["mean"]
    assert (mean["sm_ratio"], mean["memory_busy_ratio"], mean["power_watts"]) == (None, 0.4, 690)
    assert len(problems(profile)) == 1 and "Hopper" in problems(profile)[0]


@pytest.mark.parametrize("case", ["failing", "crashing", "hanging", "unlisted", "missing", "wrong"])
def test_a_fault_of_nvml_is_one_note_and_the_rest_goes_on(recorded, case):
    profile = report(recorded[case])
    assert profile["complete"] and profile["launches"] and len(problems(profile)) == 1
    expected = [690] if case in ("failing", "crashing", "hanging") else []
    assert [gpu["mean"]["power_watts"] for gpu in profile["gpus"]] == expected


def test_a_simulated_process_gets_nothing_from_a_real_nvml(tmp_path):
    unmarked = tmp_path / NVML.name
    unmarked.write_bytes(NVML.read_bytes().replace(b"simulatedNvml", b"anyOtherThing"))
    case = on(HEALTHY, GPUTAP_NVML_PATH=unmarked), has_problem("this NVML is real")
    assert report(record_until(tmp_path, {"real": case})["real"])["gpus"] == []

    env = {"LD_LIBRARY_PATH": tmp_path}
    profile = record(tmp_path / "unasked.gputap", SIMLOAD, "--seconds", 0.6, env=env)
    assert (
        profile["gpus"] == [] and not problems(profile) and "NVML" not in profile["result"].stderr
    )


def test_top_shows_the_gpu():
    with start(GPUTAP, "top", "--", *LOAD, env=on(HOT)) as top:
        lines = iter(top.stdout.readline, "")
        assert any("The whole GPU" in line for line in lines)
        row = next(line for line in lines if "95%" in line and "GPU 0 in PID" in line)
    assert "1000/2000" in row and "slowed by heat for 100% of the time" in row


def test_metrics_follow_the_gpus_that_are_in_use():
    hot, old = (f"GPU-00000000-0000-0000-0000-00000000000{gpu}" for gpu in (HOT, OLD))
    with new_node() as node:
        node.serve("--rotate", "2s", env={"GPUTAP_NVML_PATH": NVML})
        assert "gputap_gpu_" not in node.metrics().text
        program = node.program(*LOAD, env={"CUDA_VISIBLE_DEVICES": f"{HOT},{OLD}"})
        node.wait_for("gpu_power_watts", gpu_uuid=old)
        metrics = node.wait_for("gpu_sm_ratio", 0.95, gpu_uuid=hot, simulated="true")
        assert metrics.by("gpu_uuid", "gpu_throttled_ratio") == {hot: 0.5, old: 0}
        assert metrics.by("gpu_uuid", "gpu_clock_lowered", cause="thermal") == {hot: 1, old: 0}
        assert metrics.by("gpu_uuid", "gpu_tensor_ratio") == {hot: 0.8}
        assert metrics.sum("gpu_readable") == 2
        wait_for(lambda: "Hopper" in node.log.read_text(), "the message")
        assert "gputap-nvml" in helpers_of(node.collector.pid)
        program.kill()
        program.wait()
        wait_for(lambda: "gputap-nvml" not in helpers_of(node.collector.pid), "NVML to be let go")
        assert "gputap_gpu_" not in node.metrics().text
        assert node.stop().count("Hopper") == 1


def with_readings(path, state_at, job=None, rank=0):
    """2 s of a busy GPU. `state_at` gives a reading's arguments for each tenth of a second."""
    file = rank_file(job or Job(ranks=1, stalls=0), rank)
    for tenth in range(1, 21):
        add_reading(file, tenth * 100 * MS, **state_at(tenth))
    path.write_bytes(file.finish())
    return path


@pytest.mark.parametrize("processes", [1, 3])
def test_a_shared_gpu_is_noted(recording, processes):
    notes = report(with_readings(recording, lambda _: {"processes": processes}))["notes"]
    assert ("Shared GPU: up to 3 processes" in " ".join(notes)) == (processes == 3)


def throttled(profile):
    return [finding for finding in profile["findings"] if finding["id"] == "throttled"]


@pytest.mark.parametrize(
    "state, cause",
    [
        (dict(megahertz=1000, reasons=WARM | POWER_CAP), "thermal"),
        (dict(megahertz=1500, reasons=POWER_CAP, limit=400), "power_cap"),
        (dict(megahertz=1000, reasons=POWER_CAP), "power_cap"),
        (dict(megahertz=1200, reasons=SETTING), "setting"),
        (dict(megahertz=1400, reasons=POWER_CAP), None),
        (dict(megahertz=1900, reasons=WARM), None),
        (dict(megahertz=1000), None),
        (dict(megahertz=300, reasons=IDLE | SETTING), None),
        (dict(megahertz=1000, reasons=WARM, busy=0), None),
    ],
)
def test_throttled_needs_a_real_loss_of_clock(recording, state, cause):
    job = Job(ranks=1, stalls=0, spread=0, jitter=0)
    found = throttled(report(with_readings(recording, lambda _: state, job)))
    assert [finding["cause"] for finding in found] == [cause] * bool(cause)
    for finding in found:
        saved = (OWN_NS - HOST_NS) / job.step_ns * (1 - state["megahertz"] / 2000)
        assert finding["upper_limit"] and 1 - 1 / finding["speedup"] == pytest.approx(saved, 0.01)
        assert finding["figures"]["sm_clock_hertz"] == state["megahertz"] * 1e6


def hot_after(tenths):
    return lambda tenth: dict(megahertz=1000, reasons=WARM) if tenth > tenths else {}


def test_two_readings_are_no_finding(recording):
    brief = with_readings(recording, lambda t: dict(megahertz=200, reasons=WARM) if t < 3 else {})
    assert not throttled(report(brief))


def test_filters_pick_the_readings(recording):
    with_readings(recording, hot_after(10))
    assert report(recording)["gpus"][0]["mean"]["sm_clock_hertz"] == 1.5e9
    early, late = report(recording, "--to", 1.01), report(recording, "--from", 1.01)
    assert early["gpus"][0]["mean"]["sm_clock_hertz"] == 2e9 and not throttled(early)
    assert late["gpus"][0]["series"]["lowered_by"] == ["thermal"] * 10 and throttled(late)
    assert len(report(recording, "--device", 0)["gpus"]) == 1
    assert report(recording, "--device", 1)["gpus"] == []
    advice = " ".join(run(GPUTAP, "advise", recording, "--from", 1.01).stdout.split())
    assert "[throttled]" in advice and "heat held its clock at 1,000 of 2,000 MHz" in advice


def test_the_hot_gpu_of_a_job_comes_first(tmp_path):
    job = Job(ranks=3, stalls=0, skew_ns=5 * MS)
    for rank in range(3):
        with_readings(tmp_path / f"{rank}.gputap", hot_after(0 if rank == 1 else 99), job, rank)
    profile = report(tmp_path)
    assert [gpu["used_by"][0]["rank"] for gpu in profile["gpus"]] == [1, 0, 2]
    assert [finding["rank"] for finding in throttled(profile)] == [1]
    other = report(tmp_path, "--process", "rank=2")
    assert [gpu["uuid"] for gpu in other["gpus"]] == ["GPU-2"] and not throttled(other)


def test_a_real_gpus_readings_are_not_a_simulated_ones(recording):
    assert report(with_readings(recording, lambda _: dict(simulated=0)))["gpus"] == []


def test_a_long_series_is_merged(recording):
    file = rank_file(Job(ranks=1), 0)
    for number in range(1, 20_001):
        add_reading(file, number * 100 * MS, 1000 if number > 15_000 else 2000)
    recording.write_bytes(file.finish())
    (gpu,) = report(recording)["gpus"]
    clocks = gpu["series"]["sm_clock_hertz"]
    assert gpu["readings"] == 20_000 and gpu["mean"]["sm_clock_hertz"] == 1.75e9
    assert 100 < len(clocks) < 512 and (clocks[0], clocks[-1]) == (2e9, 1e9)


@pytest.mark.parametrize("record", [(40, 999), (40, 0, 0, 2**63), (40, 0, 0, 1, 2), (41, 9)])
def test_a_wild_record_is_damage(recording, record):
    file = rank_file(Job(ranks=1), 0)
    file.add(*record)
    recording.write_bytes(file.finish())
    assert "damaged" in run(GPUTAP, "report", recording).stderr


def test_the_page_has_a_table_and_a_chart(tmp_path, recording):
    with open_page(tmp_path, with_readings(recording, hot_after(10))) as page:
        page.show("Hardware")
        (row,) = page.rows("#gpus")
        assert (row["Clock"], row["Clock lowered by"]) == ("1,500 of 2,000 MHz", "heat 50%")
        assert row["SM"] == "not known" and row["GPU"].endswith("(simulated)")
        assert page.texts(".chart-legend label") == ["Busy 100%", "Power 43%", "Clock 50%"]
        page.focus(".chart")
        page.press("Home")
        assert page.texts(".chart-legend label") == ["Busy 100%", "Power 43%", "Clock 100%"]


def test_the_alert_needs_a_lasting_loss(tmp_path):
    series = [
        {"series": f'gputap_gpu_throttled_ratio{{gpu_uuid="{uuid}"}}', "values": values}
        for uuid, values in {"hot": "0.3x30", "once": "0x20 0.6 0x9", "sound": "0x30"}.items()
    ]
    firing = {
        "expr": 'count by (gpu_uuid) (ALERTS{alertname="GputapThrottled", alertstate="firing"})',
        "eval_time": "30m",
        "exp_samples": [{"labels": '{gpu_uuid="hot"}', "value": 1}],
    }
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "test.yml").stdout
