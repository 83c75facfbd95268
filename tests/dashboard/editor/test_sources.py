from tests.dashboard.editor.support import URL, Editor, document


def test_a_nested_web_page_with_a_threshold_is_built_in_the_form(as_owner, owner):
    editor = Editor.of(as_owner, owner, document({"filter": "price > 5"})).open("trigger")
    row = editor.fill({"trigger.format": "html"}).add("trigger.fields")
    typed = {
        "trigger.each.url": URL,
        "trigger.items": "li > a",
        "trigger.fires_on": ["starts_matching", "stops_matching"],
        f"{row}.name": "price",
        f"{row}.value": ".price",
    }
    assert editor.fill(typed).press("save").errors == {}
    assert editor.saved["trigger"] == {
        "url": URL,
        "filter": "price > 5",
        "each": {"url": URL},
        "format": "html",
        "items": "li > a",
        "fields": {"price": ".price"},
        "fires_on": ["starts_matching", "stops_matching"],
    }
