import pytest

from apps.automations.gallery import recipes
from apps.catalogue.lookup import built_in
from apps.catalogue.schema import Kind
from apps.expressions.templates import expressions_in
from tests.catalogue.support import AppFlow, example_inputs
from tests.expressions.support import evaluate


@pytest.mark.parametrize("recipe", recipes().values(), ids=recipes())
def test_a_recipe_s_step_takes_its_event_s_sample(recipe, flow, server):
    sample = built_in(recipe.trigger["app"]).operation(Kind.EVENT, recipe.trigger["event"]).sample
    record = [sample] if "batch" in recipe.more else sample
    target = AppFlow(flow, recipe.step["app"], server.url)
    required = example_inputs(target.entry.operation(Kind.ACTION, recipe.step["action"]), optional=False)
    assert target.run(recipe.step["action"], record, **required | recipe.step["with"])["status"] == "succeeded"
    assert [each.text for each in expressions_in(recipe.step) if not evaluate(each.text, trigger=record)] == []
