"""The `wait` steps of a run that a value may end. Each step that uses `${RESUME_URL}`, an asker, has its own URL."""

from apps.automations.compiled import CompiledVersion
from apps.automations.references import expressions_of, rule_fields_of
from apps.automations.wait_links import wait_links
from apps.expressions.paths import Path
from apps.runs.step_paths import StepPath

# In the memo of a `wait` step whose time is over, and for which no more values are accepted.
TIMING_OUT = "timing_out"
# In the memo of a `wait` step that has taken its value and then failed, as by its `fail_when`.
TAKEN_VALUE = "taken_value"


def waits_of(compiled: CompiledVersion, to: str | None) -> list[StepPath]:
    """The waits that a value may end. In a loop, that is the wait of the element with the asker's number.

    `to` is the path of the asker whose URL it came to, or of a `wait` step itself. With none, it may end any.
    """
    links = compiled.derived(wait_links)
    if to is None:
        return [StepPath(wait) for wait in links.waits]
    path = StepPath.parse(to)
    if path.ids in links.waits:
        return [path]
    return [path.moved_to(wait) for wait in links.by_asker.get(path.ids, ())]


def askers_of(compiled: CompiledVersion, wait: StepPath) -> list[StepPath]:
    """The askers whose URLs may end this wait."""
    links = compiled.derived(wait_links)
    return [wait.moved_to(asker) for asker, waits in links.by_asker.items() if wait.ids in waits]


def may_end(compiled: CompiledVersion, to: str | None, wait: str) -> bool:
    path = StepPath.parse(wait)
    return any(each.includes(path) for each in waits_of(compiled, to))


def is_wait(compiled: CompiledVersion, path: str) -> bool:
    return StepPath.parse(path).ids in compiled.derived(wait_links).waits


def waits_for_callback(compiled: CompiledVersion, wait: str) -> bool:
    """Whether the wait seems to be for another system: its URL is not only emailed, and nothing reads `approved`."""
    path = StepPath.parse(wait)
    askers = [asker.step_in(compiled.document.steps) for asker in askers_of(compiled, path)]
    return any(step and step.type != "email" for step in askers) and not _is_approval_read(compiled, path.id)


def _is_approval_read(compiled: CompiledVersion, wait_id: str) -> bool:
    steps, parts = compiled.definition["steps"], ("results", wait_id, "value", "approved")
    in_rules = any(field.parts == parts for field in rule_fields_of(steps))
    return in_rules or any(Path(parts).get(each.fields) is True for each in expressions_of(steps))
