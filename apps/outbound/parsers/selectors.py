"""CSS selectors, checked when a document is saved and matched against a page within a time limit."""

import re
import time
from functools import lru_cache
from typing import Any, NamedTuple

import cssselect
from cssselect.parser import CombinedSelector, Function, Negation, Pseudo, Relation, Tree
from cssselect.xpath import XPathExpr
from lxml import etree

from apps.common.errors import ExecutionError

MAX_SELECTOR_LENGTH = 500
MAX_SECONDS = 10
ITSELF = ":scope"

Element = etree._Element

_ATTRIBUTE = re.compile(r"(.*?)\s*@([A-Za-z_][\w:.-]*)", re.DOTALL)


class _Translator(cssselect.HTMLTranslator):
    """Translates a selector into a test of one element, from right to left as browsers match it.

    cssselect's own paths make libxml2 merge sets of nodes, which takes quadratic time and cannot be interrupted.
    """

    def xpath(self, parsed_selector: Tree) -> XPathExpr:
        test = super().xpath(parsed_selector)
        if isinstance(parsed_selector, CombinedSelector | Function | Pseudo | Relation):
            # These look at other elements, so a page can make them slow.
            test.condition = f"in-time() and ({test.condition or 'true()'})"
        return test

    def xpath_descendant_combinator(self, left: XPathExpr, right: XPathExpr) -> XPathExpr:
        return right.add_condition(f"ancestor::{left}[1]")

    def xpath_child_combinator(self, left: XPathExpr, right: XPathExpr) -> XPathExpr:
        return right.add_condition(f"parent::{left}")

    def xpath_direct_adjacent_combinator(self, left: XPathExpr, right: XPathExpr) -> XPathExpr:
        return right.add_condition(f"preceding-sibling::*[1]/self::{left}")

    def xpath_indirect_adjacent_combinator(self, left: XPathExpr, right: XPathExpr) -> XPathExpr:
        return right.add_condition(f"preceding-sibling::{left}[1]")

    def xpath_relation(self, relation: Relation) -> XPathExpr:
        if any(isinstance(each.parsed_tree, CombinedSelector) for _, each in relation.arguments):
            raise cssselect.ExpressionError("`:has()` takes one element, as in `li:has(> a.new)`.")
        return super().xpath_relation(relation)

    def xpath_negation(self, negation: Negation) -> XPathExpr:
        return self.xpath(negation.selector).add_condition(f"not(self::{self.xpath(negation.subselector)})")

    def xpath_scope_pseudo(self, xpath: XPathExpr) -> XPathExpr:
        return xpath.add_condition("count(. | $scope) = 1")

    def xpath_first_child_pseudo(self, xpath: XPathExpr) -> XPathExpr:
        return xpath.add_condition("not(preceding-sibling::*[1])")

    def xpath_last_child_pseudo(self, xpath: XPathExpr) -> XPathExpr:
        return xpath.add_condition("not(following-sibling::*[1])")


@lru_cache(maxsize=1024)
def element_test(selector: str) -> str:
    """The selector as an XPath step without its axis. Raises ValueError."""
    if len(selector) > MAX_SELECTOR_LENGTH:
        raise ValueError(f"A selector has at most {MAX_SELECTOR_LENGTH} characters.")
    try:
        tests = [
            _Translator().selector_to_xpath(each, prefix="", translate_pseudo_elements=True)
            for each in cssselect.parse(selector)
        ]
        test = tests[0] if len(tests) == 1 else f"*[{' or '.join(f'self::{each}' for each in tests)}]"
        etree.XPath(test)
    except (cssselect.SelectorError, etree.XPathError, ValueError, RecursionError) as error:
        raise ValueError(f"Expected a CSS selector, such as `li.job` or `h2 > a`. {error}") from None
    return test


class FieldSelector(NamedTuple):
    """A value of `fields`: `selector`, `selector @attribute`, or `@attribute` of the item itself."""

    selector: str
    attribute: str | None

    @classmethod
    def parse(cls, text: str) -> "FieldSelector":
        """Raises ValueError."""
        named = _ATTRIBUTE.fullmatch(text.strip()) if len(text) <= MAX_SELECTOR_LENGTH else None
        field = cls(named[1] or ITSELF, named[2].lower()) if named else cls(text, None)
        element_test(field.selector)
        return field


class Matcher:
    """Matches selectors against one page. Its methods raise ExecutionError once the time limit is used up."""

    def __init__(self) -> None:
        self._deadline = time.thread_time() + MAX_SECONDS
        self._calls = 0
        self._compiled: dict[str, etree.XPath] = {}

    def all(self, selector: str, root: Element) -> list[Element]:
        return self._evaluate(f"descendant-or-self::{element_test(selector)}", root)

    def first(self, selector: str, item: Element) -> Element | None:
        """The first match inside the item or, failing that, the item itself if it matches."""
        if selector == ITSELF:
            self.check_time()
            return item
        test = element_test(selector)
        found = self._evaluate(f"descendant::{test}[1]", item) or self._evaluate(f"self::{test}", item)
        return found[0] if found else None

    def _evaluate(self, path: str, scope: Element) -> Any:
        self.check_time()
        if path not in self._compiled:
            self._compiled[path] = etree.XPath(path, extensions={(None, "in-time"): self.check_time}, regexp=False)
        try:
            return self._compiled[path](scope, scope=[scope])
        except etree.XPathError as error:
            raise ExecutionError(f"A selector cannot be matched against this page: {error}.") from None

    def check_time(self, xpath_context: object = None) -> bool:
        self._calls += 1
        # Reading a thread's clock costs more than most matches.
        if not self._calls % 16 and time.thread_time() > self._deadline:
            raise ExecutionError(
                f"Reading the page took longer than the time limit of {MAX_SECONDS} seconds. Use simpler selectors."
            )
        return True
