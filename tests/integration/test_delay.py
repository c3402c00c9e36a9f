"""The delay of GPUTAP_START, and the requests that it does not hold back."""

import pytest

from tests.harness import SIMLOAD, record, record_running
from tests.integration.programs import agent_messages, running

PROLOG = {"GPUTAP_START": "15m"}


def delayed(start, seconds=0.5):
    return "env", f"GPUTAP_START={start}", SIMLOAD, "--seconds", seconds


def is_within_delay(profile):
    return any("within the delay" in note for note in profile["notes"])


@pytest.mark.parametrize("start, is_bad", [("10m", False), ("1h30m", False), ("1h30", True)])
def test_a_delay_keeps_the_agent_dormant_even_if_it_is_mistyped(recording, start, is_bad):
    profile = record(recording, *delayed(start))
    assert not profile["launches"] and not profile["processes"][0]["cupti_version"]
    assert is_within_delay(profile)
    messages = agent_messages(profile["result"].stderr)
    assert [each.endswith("using 15m") for each in messages] == [True] * is_bad


def test_a_delay_ends(recording):
    profile = record(recording, *delayed("500ms", 2))
    assert profile["samples"] and profile["launches"] < 11300 * 1.6
    assert not is_within_delay(profile)


def test_a_recorded_command_does_not_inherit_a_delay(recording):
    """Fault 50."""
    profile = record(recording, SIMLOAD, "--seconds", 0.5, env=PROLOG)
    assert profile["samples"] and "without the delay" in profile["result"].stderr
    shell = "sh", "-c", "echo $GPUTAP_START"
    assert record(recording, *shell, env={"GPUTAP_START": "load"})["result"].stdout == "load\n"


@pytest.mark.parametrize(
    "options, env", [(["--pc"], {}), ([], {"PARCAGPU_PC_SAMPLING_RATE": 50_000})]
)
def test_asking_for_pc_samples_wins(recording, options, env):
    """Fault 50."""
    profile = record(recording, *delayed("15m", 1), options=options, env=env)
    assert any(kernel.get("pc_samples") for kernel in profile["kernels"])


def test_a_timeline_of_a_running_program_wins(recording):
    with running(env=PROLOG) as program:
        profile = record_running(recording, program.pid, 0.5, "--timeline")
        assert profile["concurrency"] and not is_within_delay(profile)
