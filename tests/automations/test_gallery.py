import pytest

from apps.automations.gallery import recipes
from apps.catalogue.lookup import built_in
from apps.catalogue.schema import Kind
from apps.expressions.templates import expressions_in
from tests.catalogue.support import AppFlow, example_inputs
from tests.expressions.support import evaluate

each_recipe = pytest.mark.parametrize("recipe", recipes().values(), ids=recipes())


def record_of(recipe):
    sample = built_in(recipe.trigger["app"]).operation(Kind.EVENT, recipe.trigger["event"]).sample
    return [sample] if "batch" in recipe.more else sample


@each_recipe
def test_a_recipe_reads_only_fields_that_its_event_has(recipe):
    record = record_of(recipe)
    assert [each.text for each in expressions_in(recipe.step) if not evaluate(each.text, trigger=record)] == []


@each_recipe
def test_a_recipe_s_step_is_sent(recipe, flow, server):
    target, action = AppFlow(flow, recipe.step["app"], server.url), recipe.step["action"]
    required = example_inputs(target.entry.operation(Kind.ACTION, action), optional=False)
    assert target.run(action, record_of(recipe), **required | recipe.step["with"])["status"] == "succeeded"
