name: Gitea
summary: Issues, pull requests and releases on your own Git server.
keywords: [git, forgejo, code]
icon: gitea
docs: https://docs.gitea.com/development/api-usage
checked: {against: program, note: Every event and action is tested against a running Gitea.}
needs_connection: true

sign_in:
  - id: token
    title: Access token
    help: >-
      In Gitea, open Settings, then Applications, and generate a token that can read your user and repositories, and
      read and write issues.
    inputs:
      server: {title: Server URL, format: uri, required: true, example: "https://git.example.com"}
      token: {title: Access token, format: password, required: true}
    connection: {type: bearer, token: "{{ input.token }}", base_url: "{{ input.server }}"}
test: {list: user, label: login}

shared:
  repo: &repo
    title: Repository
    required: true
    pattern: '^[\w.-]+/[\w.-]+$'
    example: acme/shop
    choices: {list: repositories, value: full_name, label: full_name}
  number: &number {title: Issue or pull request number, type: integer, required: true}
  # Gitea's Link header names its public URL, which need not be the one that the connection has.
  newest: &newest {type: page, param: page, read: until_known}
  all: &all {type: page, param: page, read: all}
  issue: &issue
    id: 412
    number: 17
    title: Checkout fails with an empty basket
    body: The page stays blank after pressing Pay.
    state: open
    html_url: https://git.example.com/acme/shop/issues/17
    user: {login: reporter}
    labels: [{name: bug}]
    repository: {full_name: acme/shop}
    created_at: "2027-03-01T09:00:00Z"
  pull_request: &pull_request
    id: 88
    number: 18
    title: Refuse an empty basket
    body: Shows a message in place of the blank page.
    state: open
    html_url: https://git.example.com/acme/shop/pulls/18
    user: {login: developer}
    head: {ref: empty-basket}
    base: {ref: main}
    created_at: "2027-03-01T11:00:00Z"
  comment: &comment
    id: 905
    body: It happens in every browser.
    html_url: https://git.example.com/acme/shop/issues/17#issuecomment-905
    user: {login: reporter}
    created_at: "2027-03-01T09:30:00Z"

lists:
  user:
    trigger: {url: /api/v1/user}
  repositories:
    trigger: {url: /api/v1/user/repos, query: {limit: 50}, pagination: *all}

events:
  new_issue:
    title: New issue
    description: An issue is opened in a repository. Pull requests are left out.
    inputs: {repo: *repo}
    trigger:
      url: /api/v1/repos/{{ $urlPath(input.repo) }}/issues
      query: {state: all, type: issues, limit: 50}
      pagination: *newest
      created_at: created_at
      sort: number
    sample: *issue
  issue_closed:
    title: Issue closed
    description: An issue is closed, and again each time that it is closed after being reopened.
    inputs: {repo: *repo}
    trigger:
      url: /api/v1/repos/{{ $urlPath(input.repo) }}/issues
      query: {state: closed, type: issues, since: "{{ poll.last_success_at }}", limit: 50}
      pagination: *all
      key: [id, closed_at]
      created_at: closed_at
      sort: closed_at
    sample: {<<: *issue, state: closed, closed_at: "2027-03-02T14:00:00Z"}
  new_comment:
    title: New comment
    description: Someone comments on an issue or a pull request.
    inputs: {repo: *repo}
    trigger:
      url: /api/v1/repos/{{ $urlPath(input.repo) }}/issues/comments
      query: {since: "{{ poll.last_success_at }}", limit: 50}
      pagination: *all
      created_at: created_at
      sort: id
    sample: *comment
  new_pull_request:
    title: New pull request
    description: A pull request is opened.
    inputs: {repo: *repo}
    trigger:
      url: /api/v1/repos/{{ $urlPath(input.repo) }}/pulls
      query: {state: all, limit: 50}
      pagination: *newest
      created_at: created_at
      sort: number
    sample: *pull_request
  pull_request_merged:
    title: Pull request merged
    description: A pull request is merged.
    inputs: {repo: *repo}
    trigger:
      url: /api/v1/repos/{{ $urlPath(input.repo) }}/pulls
      query: {state: closed, sort: recentupdate, limit: 50}
      pagination: *newest
      key: [id, merged]
      created_at: merged_at
      sort: merged_at
    only: [{field: merged, op: is_true}]
    sample: {<<: *pull_request, state: closed, merged: true, merged_at: "2027-03-02T14:00:00Z"}
  new_release:
    title: New release
    description: A release or a pre-release is published. Drafts are left out until then.
    inputs: {repo: *repo}
    trigger:
      url: /api/v1/repos/{{ $urlPath(input.repo) }}/releases
      query: {draft: false, limit: 50}
      pagination: *newest
      created_at: published_at
      sort: published_at
    sample:
      id: 31
      tag_name: v1.4.0
      name: Version 1.4
      body: Empty baskets are refused.
      prerelease: false
      html_url: https://git.example.com/acme/shop/releases/tag/v1.4.0
      published_at: "2027-03-03T10:00:00Z"

actions:
  create_issue:
    title: Create an issue
    inputs:
      repo: *repo
      title: {title: Title, required: true}
      body: {title: Description, format: multiline}
      assignees: {title: Assignees, description: By user name., type: array, items: string}
    request:
      method: POST
      url: /api/v1/repos/{{ $urlPath(input.repo) }}/issues
      json: {title: "{{ input.title }}", body: "{{ input.body }}", assignees: "{{ input.assignees }}"}
    sample: *issue
  add_comment:
    title: Add a comment
    inputs:
      repo: *repo
      number: *number
      body: {title: Comment, format: multiline, required: true}
    request:
      method: POST
      url: /api/v1/repos/{{ $urlPath(input.repo) }}/issues/{{ input.number }}/comments
      json: {body: "{{ input.body }}"}
    sample: *comment
  update_issue:
    title: Close, reopen or edit an issue
    description: What is left empty stays as it is.
    inputs:
      repo: *repo
      number: *number
      state: {title: State, enum: [open, closed]}
      title: {title: Title}
      body: {title: Description, format: multiline}
    request:
      method: PATCH
      url: /api/v1/repos/{{ $urlPath(input.repo) }}/issues/{{ input.number }}
      json: {state: "{{ input.state }}", title: "{{ input.title }}", body: "{{ input.body }}"}
    sample: *issue
