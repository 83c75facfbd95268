"""Gitea's own description, imported from a running Gitea, does a job against it."""

from tests.support.driving import work


def test_each_new_issue_gets_a_comment(gitea, api, flow):
    imported = api.post("/apps/import", {"slug": "forge", "url": f"{gitea.url}/swagger.v1.json"})
    assert imported["action_count"] == imported["operation_count"] > 300
    credentials = {"key": f"token {gitea.token}"}
    api.post("/apps/forge/connect", {"sign_in": "key_in_the_header_authorization", "with": credentials})
    assert "issueListIssues" in [each["id"] for each in api.get("/apps/forge?search=list+issues")["events"]]

    repository = gitea.create_repository()
    place = dict(zip(("owner", "repo"), repository.split("/"), strict=True))

    def open_issues(numbers):
        for number in numbers:
            gitea.api("POST", f"/repos/{repository}/issues", {"title": f"Issue {number}"})

    open_issues(range(1, 8))
    app = {"type": "app", "app": "forge", "connection": "forge"}
    comment = place | {"index": "{{ trigger.number }}", "body": "Seen: {{ trigger.title }}"}
    step = app | {"id": "answer", "action": "issueCreateComment", "with": comment}
    flow.create(app | {"event": "issueListIssues", "with": place | {"limit": 3}}, [step])
    flow.do("publish")
    work()
    [event] = api.get("/apps/forge?search=issueListIssues")["events"]
    assert (event["reading"]["confirmed"], event["reading"]["key"]) == (True, "id")

    # More than two pages' worth.
    open_issues(range(8, 15))
    flow.poll()
    flow.poll()
    comments = gitea.api("GET", f"/repos/{repository}/issues/comments")
    assert sorted(each["body"] for each in comments) == sorted(f"Seen: Issue {number}" for number in range(8, 15))
