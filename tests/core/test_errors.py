"""A fault is a value, with a path and a message."""

import pytest

from trials.core.errors import MAX_LISTED_FAULTS, Fault, InputError


@pytest.mark.parametrize(("path", "whole"), [("arm", "gates.arm"), ("[0].arm", "gates[0].arm"), ("", "gates")])
def test_a_fault_goes_under_a_prefix(path, whole):
    assert Fault(path, "it is gone.").under("gates") == Fault(whole, "it is gone.")


def test_an_error_with_a_single_fault_lists_none():
    error = InputError.at("$.errata", "it names a file.")
    assert (str(error), error.summary.path, error.faults) == ("$.errata: it names a file.", "$.errata", [])


def test_an_error_has_a_line_for_each_fault():
    error = InputError("Refused.", [Fault("arms[1]", "it is gone."), "It has no place."])
    assert str(error) == "Refused.\n  arms[1]: it is gone.\n  It has no place."


def test_faults_past_the_limit_are_counted():
    error = InputError("Refused.", [Fault("arms", "it is gone.")] * (MAX_LISTED_FAULTS + 2))
    assert error.faults[MAX_LISTED_FAULTS:] == [Fault("", "and 2 more")]
