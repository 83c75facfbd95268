name: Jira
summary: Issues in Jira Cloud.
keywords: [atlassian, tickets]
icon: jira
docs: https://developer.atlassian.com/cloud/jira/platform/rest/v3/
checked:
  against: description
  note: >-
    Requests were validated against a third party's copy of Atlassian's OpenAPI description. It leaves out an issue's
    own fields, which each site defines.
needs_connection: true
failures:
  # Jira takes a request with a bad token for an anonymous one, and answers 200 with no issues.
  - header: X-Seraph-LoginReason
    matches: FAILED|DENIED
    message: Jira refused the email address and API token. The token may have expired.

sign_in:
  - id: token
    title: API token
    help: Make an API token without scopes at id.atlassian.com, under Security.
    inputs:
      site: {title: Site URL, format: uri, pattern: "^https?://[^/]+/?$", required: true, example: "https://acme.atlassian.net"}
      email: {title: Email address, format: email, required: true}
      token: {title: API token, format: password, required: true}
    connection: {type: basic, username: "{{ input.email }}", password: "{{ input.token }}", base_url: "{{ input.site }}"}
test: {list: user, label: displayName}

shared:
  project: &project
    title: Project
    required: true
    # It is written into JQL.
    pattern: '^\w+$'
    example: OPS
    choices: {list: projects, value: key}
  search: &search
    url: /rest/api/3/search/jql
    items: issues
    pagination: {type: cursor, path: nextPageToken, param: nextPageToken, read: until_known}
    created_at: fields.created
  fields: &fields summary,status,priority,issuetype,assignee,reporter,labels,created,updated
  issue: &issue
    id: "10412"
    key: OPS-17
    fields:
      summary: Checkout fails with an empty basket
      status: {name: To Do}
      priority: {name: High}
      issuetype: {name: Bug}
      assignee: {displayName: Developer}
      reporter: {displayName: Reporter}
      labels: [checkout]
      created: "2027-03-01T09:00:00.000+0000"
      updated: "2027-03-01T09:00:00.000+0000"

lists:
  user:
    trigger: {url: /rest/api/3/myself, key: accountId}
  projects:
    trigger:
      url: /rest/api/3/project/search
      query: {maxResults: 100}
      items: values
      pagination: {type: offset, param: startAt, read: all}
  issue_types:
    inputs: {project: *project}
    trigger: {url: "/rest/api/3/issue/createmeta/{{ input.project }}/issuetypes", items: issueTypes}

events:
  new_issue:
    title: New issue
    description: An issue is created in a project.
    inputs: {project: *project}
    trigger:
      <<: *search
      query: {jql: 'project = "{{ input.project }}" ORDER BY created DESC', fields: *fields, maxResults: 100}
      sort: fields.created
    sample: *issue
  issue_changed:
    title: Issue changed
    description: >-
      An issue's summary, status, priority, assignee or labels change. One that has not been seen before fires on any
      change.
    inputs: {project: *project}
    trigger:
      <<: *search
      query: {jql: 'project = "{{ input.project }}" ORDER BY updated DESC', fields: *fields, maxResults: 100}
      fires_on: updated
      watch: [fields.summary, fields.status.name, fields.priority.name, fields.assignee.displayName, fields.labels]
      sort: fields.updated
    sample: *issue

actions:
  create_issue:
    title: Create an issue
    inputs:
      project: *project
      issue_type: {title: Type of issue, required: true, example: "10001", choices: {list: issue_types}}
      summary: {title: Summary, required: true, cut_at: 255}
      description: {title: Description, format: multiline}
    request:
      method: POST
      url: /rest/api/3/issue
      json:
        fields:
          project: {key: "{{ input.project }}"}
          issuetype: {id: "{{ input.issue_type }}"}
          # Jira refuses a summary with a line break, and a paragraph with no text.
          summary: "{{ $trim(input.summary) }}"
          description: >-
            {{ input.description ? {"type": "doc", "version": 1, "content": [
            {"type": "paragraph", "content": [{"type": "text", "text": input.description}]}]} : null }}
    sample: {id: "10412", key: OPS-17}
  add_comment:
    title: Add a comment
    inputs:
      issue: {title: Issue key, required: true, example: OPS-17}
      text: {title: Comment, format: multiline, required: true}
    request:
      method: POST
      url: /rest/api/3/issue/{{ input.issue }}/comment
      json:
        body: {type: doc, version: 1, content: [{type: paragraph, content: [{type: text, text: "{{ input.text }}"}]}]}
    sample: {id: "20905", created: "2027-03-01T09:30:00.000+0000"}
