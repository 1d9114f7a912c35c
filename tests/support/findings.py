"""Assertions on the report of one checked variant."""


def assert_only(report, rule, *words, severity="error"):
    """All its findings are of `rule`, and one of them holds all the `words`."""
    assert {(each.rule, each.severity) for each in report.findings} == {(rule, severity)}, report.findings
    assert any(all(word in str(each) for word in words) for each in report.findings), report.findings
    assert report.passed == (severity == "warning")
