"""Scores as JUnit XML: a test for each case, which fails unless every trial passed."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from wakeful.core.text import visible
from wakeful.evals.suite import Score


def document(suite: str, scores: Sequence[Score]) -> bytes:
    root = Element("testsuites")
    for score in scores:
        title = visible(f"{suite} without {score.without}" if score.without else suite)
        group = SubElement(root, "testsuite", name=title, tests=str(len(score.trials)))
        for name, trials in score.trials.items():
            seconds, (passed, run) = sum(trial.seconds for trial in trials), score.passes(name)
            test = SubElement(group, "testcase", classname=title, name=visible(name))
            test.set("time", f"{seconds:.3f}")
            if passed < run:
                failure = SubElement(test, "failure", message=f"{passed} of {run} trials passed")
                failure.text = "\n".join(map(visible, score.faults(name)))  # XML has no controls
            elif run < score.repeat:
                why = f"{run} of {score.repeat} trials were run. {score.cut_short or ''}"
                SubElement(test, "error", message=visible(why.strip()))
        for kind in ("failure", "error"):
            group.set(f"{kind}s", str(len(group.findall(f"*/{kind}"))))
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True))
