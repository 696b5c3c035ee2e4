"""The gate as JUnit XML: one test case for each target."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ld50.core.formatting import printable
from ld50.render.audit.gate import Gate

_TAGS = {"failed": "failure", "incomplete": "error"}


def junit_of(gate: Gate, subject: str) -> str:
    """Write each check as a test case: a failure if it failed, an error if it is incomplete."""
    outcomes = [check.outcome for check in gate.checks]
    totals = {
        "tests": str(len(outcomes)),
        "failures": str(outcomes.count("failed")),
        "errors": str(outcomes.count("incomplete")),
    }
    root = Element("testsuites", totals, name="ld50")
    suite = SubElement(root, "testsuite", totals, name=f"ld50 --fail-under {gate.fail_under}")
    for check in gate.checks:
        case = SubElement(suite, "testcase", classname="ld50", name=printable(check.name))
        if check.outcome in _TAGS:
            SubElement(case, _TAGS[check.outcome], message=check.reason).text = check.reason
        else:
            SubElement(case, "system-out").text = check.reason
    SubElement(suite, "system-out").text = f"{printable(subject)}\n{gate}"
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
