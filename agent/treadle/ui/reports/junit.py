"""A suite's results as JUnit XML, which CI services show as tests."""

from xml.etree import ElementTree

from treadle.evals.remarks import remarks, why
from treadle.evals.results import Results
from treadle.ui.text.escaping import escape_controls  # XML 1.0 can't hold control characters, even escaped


def junit(results: Results) -> bytes:
    summary = results.summary
    name = f"treadle.{results.kind}"
    root = ElementTree.Element("testsuites")
    counts = {"failures": summary.failed, "errors": summary.errors, "skipped": len(results.left_out)}
    counts |= {"tests": len(results.trials) + len(results.left_out)}
    suite = _add(root, "testsuite", name=name, time=f"{results.seconds:.3f}", **counts)
    numbered = any(trial.trial > 1 for trial in results.trials)
    for trial in results.trials:
        which = "-".join(filter(None, [trial.rung, str(trial.trial) if numbered else ""]))
        title = f"{trial.task}[{which}]" if which else trial.task
        case = _add(suite, "testcase", classname=name, name=title, time=f"{trial.seconds:.3f}")
        if trial.outcome != "pass":
            _add(case, "failure" if trial.outcome == "fail" else "error", trial.output, message=why(trial))
        if trial.divergence:
            _add(case, "system-out", f"Differs from the recording at {trial.divergence}")
    for task in results.left_out:
        _add(_add(suite, "testcase", classname=name, name=task), "skipped", message="no recording")
    _add(suite, "system-out", "\n".join(remarks(results)))
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document


def _add(parent: ElementTree.Element, tag: str, text: str = "", /, **attributes: object) -> ElementTree.Element:
    element = ElementTree.SubElement(
        parent, tag, {name: escape_controls(str(value)) for name, value in attributes.items()}
    )
    element.text = escape_controls(text)
    return element
