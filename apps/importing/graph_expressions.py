"""Graph Compose's expressions are JSONata too. Only secrets and the shape of `results` differ."""

import re
from dataclasses import dataclass
from typing import Self

from apps.expressions.names import secret_placeholder
from apps.importing.options import Options, with_texts

_EXPRESSION = re.compile(r"(\{\{(?:(?!\{\{|\}\}).)*+\}\}+)", re.DOTALL)
_SECRET = re.compile(r"""\{\{\s*\$secret\(\s*["']([\w.-]+)["']\s*\)\s*\}\}""")
_RESULT = re.compile(r"(?<![\w.$'\"])results\.(\w+)\.(\w+)")
_IN_WRAPPER = {"data": "results.{}", "statusCode": "steps.{}.status", "headers": "steps.{}.headers"}


@dataclass(frozen=True)
class Rewriter:
    # In early graphs `results.node` is the body. In later ones it is `{data, statusCode, headers}`.
    results_are_wrapped: bool

    @classmethod
    def suited_to(cls, workflow: Options) -> Self:
        expressions: list[str] = []

        def collect(text: str) -> str:
            expressions.extend(_EXPRESSION.findall(text))
            return text

        with_texts(workflow.peek(), collect)
        fields = {field for each in expressions for _, field in _RESULT.findall(each)}
        if is_wrapped := bool(fields) and fields <= _IN_WRAPPER.keys():
            workflow.remark("", "`results.<node>.data` was read as the whole body, which here is `results.<node>`.")
        return cls(is_wrapped)

    def template(self, text: str, place: Options) -> str:
        parts = _EXPRESSION.split(text)
        return "".join(
            self.condition(part, place) if index % 2 else part.replace("${", "{{ '${' }}")
            for index, part in enumerate(parts)
        )

    def condition(self, expression: str, place: Options) -> str:
        if secret := _SECRET.fullmatch(expression):
            return secret_placeholder(secret[1])
        if "$secret(" in expression:
            place.remark("", "Expressions cannot read secrets, so this step fails until you use ${NAME.SECRET}.")
            expression = expression.replace("$secret(", "$error('An expression cannot read the secret ' & ")
        if not self.results_are_wrapped:
            return expression
        return _RESULT.sub(
            lambda match: _IN_WRAPPER.get(match[2], "results.{}." + match[2]).format(match[1]), expression
        )
