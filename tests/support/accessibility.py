"""Checking a page with axe-core."""

from axe_playwright_python.sync_playwright import Axe

# A colour that is still fading from one theme into the other would be measured half way.
FINISH_TRANSITIONS = "document.getAnimations().forEach((each) => each instanceof CSSTransition && each.finish())"


def serious_violations(page):
    """What axe-core finds serious or critical in the page as it stands, in either theme: a line for each element."""
    found = []
    for theme in ("dark", "light"):
        page.emulate_media(color_scheme=theme)
        page.wait_for_selector(f"html[data-bs-theme={theme}]", state="attached")
        page.evaluate(FINISH_TRANSITIONS)
        for violation in Axe().run(page).response["violations"]:
            if violation["impact"] in ("serious", "critical"):
                found += [
                    f"{theme}: {violation['id']}: {node['html'][:200]} {node['failureSummary']}"
                    for node in violation["nodes"]
                ]
    return found
