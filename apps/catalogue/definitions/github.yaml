name: GitHub
summary: Issues, pull requests, releases and workflow runs.
keywords: [git, code, actions]
icon: github
docs: https://docs.github.com/rest
checked: {against: description, note: Requests and fields were checked against GitHub's OpenAPI description.}
url: https://api.github.com
defaults:
  headers: {Accept: application/vnd.github+json, X-GitHub-Api-Version: "2022-11-28"}

sign_in:
  - id: token
    title: Access token
    help: >-
      In GitHub's Settings, open Developer settings and make a fine-grained personal access token for your
      repositories. A public repository can be read without one, 60 times an hour.
    inputs:
      token: {title: Access token, format: password, required: true}
      server:
        title: API URL
        description: Only for GitHub Enterprise.
        format: uri
        example: https://github.example.com/api/v3
    connection: {type: bearer, token: "{{ input.token }}", base_url: "{{ input.server }}"}
  - id: oauth
    title: Your own OAuth app
    inputs:
      client_id: {title: Client ID, required: true}
      client_secret: {title: Client secret, format: password, required: true}
    connection:
      type: oauth2
      client_id: "{{ input.client_id }}"
      client_secret: "{{ input.client_secret }}"
      authorize_url: https://github.com/login/oauth/authorize
      token_url: https://github.com/login/oauth/access_token
      scope: repo
test: {list: user, label: login}

shared:
  repo: &repo
    title: Repository
    required: true
    pattern: '^[\w.-]+/[\w.-]+$'
    example: acme/shop
    choices: {list: repositories, value: full_name, label: full_name}
  number: &number {title: Issue or pull request number, type: integer, required: true}
  newest: &newest {type: link, read: until_known}
  all: &all {type: link, read: all}
  issue: &issue
    id: 2904417
    number: 17
    title: Checkout fails with an empty basket
    body: The page stays blank after pressing Pay.
    state: open
    html_url: https://github.com/acme/shop/issues/17
    user: {login: reporter}
    labels: [{name: bug}]
    created_at: "2027-03-01T09:00:00Z"
  pull_request: &pull_request
    id: 1880352
    number: 18
    title: Refuse an empty basket
    body: Shows a message in place of the blank page.
    state: open
    html_url: https://github.com/acme/shop/pull/18
    user: {login: developer}
    head: {ref: empty-basket}
    base: {ref: main}
    created_at: "2027-03-01T11:00:00Z"
  comment: &comment
    id: 7710905
    body: It happens in every browser.
    html_url: https://github.com/acme/shop/issues/17#issuecomment-7710905
    user: {login: reporter}
    created_at: "2027-03-01T09:30:00Z"

lists:
  user:
    trigger: {url: /user}
  repositories:
    trigger: {url: /user/repos, query: {sort: pushed, per_page: 100}, pagination: *all}

events:
  new_issue:
    title: New issue
    description: An issue is opened in a repository. Pull requests are left out.
    inputs: {repo: *repo}
    trigger:
      url: /repos/{{ $urlPath(input.repo) }}/issues
      query: {state: all, sort: created, direction: desc, per_page: 100}
      pagination: *newest
      created_at: created_at
      sort: number
    only: [{field: pull_request, op: is_empty}]
    sample: *issue
  issue_closed:
    title: Issue closed
    description: An issue is closed, and again each time that it is closed after being reopened.
    inputs: {repo: *repo}
    trigger:
      url: /repos/{{ $urlPath(input.repo) }}/issues
      query: {state: closed, since: "{{ poll.last_success_at }}", per_page: 100}
      pagination: *all
      key: [id, closed_at]
      created_at: closed_at
      sort: closed_at
    only: [{field: pull_request, op: is_empty}]
    sample: {<<: *issue, state: closed, state_reason: completed, closed_at: "2027-03-02T14:00:00Z"}
  new_comment:
    title: New comment
    description: Someone comments on an issue or a pull request. Comments in a review are left out.
    inputs: {repo: *repo}
    trigger:
      url: /repos/{{ $urlPath(input.repo) }}/issues/comments
      query: {sort: created, direction: desc, per_page: 100}
      pagination: *newest
      created_at: created_at
      sort: id
    sample: *comment
  new_pull_request:
    title: New pull request
    description: A pull request is opened.
    inputs: {repo: *repo}
    trigger:
      url: /repos/{{ $urlPath(input.repo) }}/pulls
      query: {state: all, sort: created, direction: desc, per_page: 50}
      pagination: *newest
      created_at: created_at
      sort: number
    sample: *pull_request
  pull_request_merged:
    title: Pull request merged
    description: A pull request is merged.
    inputs: {repo: *repo}
    trigger:
      url: /repos/{{ $urlPath(input.repo) }}/pulls
      query: {state: closed, sort: updated, direction: desc, per_page: 50}
      pagination: *newest
      key: [id, closed_at]
      created_at: merged_at
      sort: merged_at
    only: [{field: merged_at, op: is_not_empty}]
    sample: {<<: *pull_request, state: closed, closed_at: "2027-03-02T14:00:00Z", merged_at: "2027-03-02T14:00:00Z"}
  new_release:
    title: New release
    description: A release or a pre-release is published. Drafts are left out until then.
    inputs: {repo: *repo}
    trigger:
      url: /repos/{{ $urlPath(input.repo) }}/releases
      query: {per_page: 100}
      # GitHub refuses to list more than the first 1,000, so the list is never read to its end.
      pagination: {<<: *newest, max_pages: 2}
      # A draft that the baseline met is new once it is published.
      key: [id, draft]
      created_at: published_at
      sort: published_at
    only: [{field: draft, op: is_false}]
    every: 1h
    sample:
      id: 310031
      tag_name: v1.4.0
      name: Version 1.4
      body: Empty baskets are refused.
      draft: false
      prerelease: false
      html_url: https://github.com/acme/shop/releases/tag/v1.4.0
      published_at: "2027-03-03T10:00:00Z"
  workflow_failed:
    title: Workflow run failed
    description: A run of a GitHub Actions workflow fails.
    inputs:
      repo: *repo
      branch: {title: Branch, description: Leave it empty for every branch.}
    trigger:
      url: /repos/{{ $urlPath(input.repo) }}/actions/runs
      query: {status: failure, branch: "{{ input.branch }}", per_page: 50}
      items: workflow_runs
      pagination: {<<: *newest, max_pages: 2}
      key: [id, run_attempt]
      created_at: updated_at
      sort: updated_at
    sample:
      id: 55020931
      name: Tests
      display_title: Refuse an empty basket
      head_branch: main
      run_attempt: 1
      conclusion: failure
      html_url: https://github.com/acme/shop/actions/runs/55020931
      updated_at: "2027-03-02T14:06:00Z"

actions:
  create_issue:
    title: Create an issue
    inputs:
      repo: *repo
      title: {title: Title, required: true}
      body: {title: Description, format: multiline}
      labels: {title: Labels, type: array, items: string}
      assignees: {title: Assignees, description: By user name., type: array, items: string}
    request:
      method: POST
      url: /repos/{{ $urlPath(input.repo) }}/issues
      json:
        title: "{{ input.title }}"
        body: "{{ input.body }}"
        labels: "{{ input.labels }}"
        assignees: "{{ input.assignees }}"
      # GitHub allows 80 requests a minute that make content.
      rate: 1/s
    sample: *issue
  add_comment:
    title: Add a comment
    inputs:
      repo: *repo
      number: *number
      body: {title: Comment, format: multiline, required: true}
    request:
      method: POST
      url: /repos/{{ $urlPath(input.repo) }}/issues/{{ input.number }}/comments
      json: {body: "{{ input.body }}"}
      rate: 1/s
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
      url: /repos/{{ $urlPath(input.repo) }}/issues/{{ input.number }}
      json: {state: "{{ input.state }}", title: "{{ input.title }}", body: "{{ input.body }}"}
    sample: *issue
