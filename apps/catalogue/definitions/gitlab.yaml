name: GitLab
summary: Issues, merge requests and pipelines, on gitlab.com or your own server.
keywords: [git, code, ci]
icon: gitlab
docs: https://docs.gitlab.com/api/rest/
checked:
  against: code
  note: >-
    The parameters of its events and actions were read in the API's declarations in GitLab's source. The fields of the
    sample records and the sign-in were not checked.
url: https://gitlab.com

sign_in:
  - id: token
    title: Access token
    help: In GitLab's Preferences, make a personal access token with the scope read_api, or api for the actions.
    inputs:
      server: {title: Server URL, format: uri, required: true, default: "https://gitlab.com"}
      token: {title: Access token, format: password, required: true}
    connection: {type: bearer, token: "{{ input.token }}", base_url: "{{ input.server }}"}
  - id: oauth
    title: Your own OAuth application
    help: For gitlab.com.
    inputs:
      client_id: {title: Application ID, required: true}
      client_secret: {title: Secret, format: password, required: true}
    connection:
      type: oauth2
      client_id: "{{ input.client_id }}"
      client_secret: "{{ input.client_secret }}"
      authorize_url: https://gitlab.com/oauth/authorize
      token_url: https://gitlab.com/oauth/token
      scope: api
test: {list: user, label: username}

shared:
  project: &project
    title: Project
    required: true
    pattern: '^[\w.-]+(/[\w.-]+)*$'
    example: acme/shop
    choices: {list: projects, value: path_with_namespace, label: path_with_namespace}
  newest: &newest {type: page, param: page, read: until_known}
  all: &all {type: cursor, header: X-Next-Page, param: page, read: all}
  issue: &issue
    id: 90412
    iid: 17
    title: Checkout fails with an empty basket
    description: The page stays blank after pressing Pay.
    state: opened
    web_url: https://gitlab.com/acme/shop/-/issues/17
    author: {username: reporter}
    labels: [bug]
    created_at: "2027-03-01T09:00:00.000Z"
  merge_request: &merge_request
    id: 70088
    iid: 18
    title: Refuse an empty basket
    description: Shows a message in place of the blank page.
    state: opened
    web_url: https://gitlab.com/acme/shop/-/merge_requests/18
    author: {username: developer}
    source_branch: empty-basket
    target_branch: main
    created_at: "2027-03-01T11:00:00.000Z"

lists:
  user:
    trigger: {url: /api/v4/user}
  projects:
    trigger: {url: /api/v4/projects, query: {membership: true, simple: true, per_page: 100}, pagination: *all}

events:
  new_issue:
    title: New issue
    description: An issue is opened in a project.
    inputs: {project: *project}
    trigger:
      url: /api/v4/projects/{{ input.project }}/issues
      query: {order_by: created_at, sort: desc, per_page: 100}
      pagination: *newest
      created_at: created_at
      sort: iid
    sample: *issue
  new_merge_request:
    title: New merge request
    description: A merge request is opened.
    inputs: {project: *project}
    trigger:
      url: /api/v4/projects/{{ input.project }}/merge_requests
      query: {order_by: created_at, sort: desc, per_page: 100}
      pagination: *newest
      created_at: created_at
      sort: iid
    sample: *merge_request
  merge_request_merged:
    title: Merge request merged
    description: A merge request is merged.
    inputs: {project: *project}
    trigger:
      url: /api/v4/projects/{{ input.project }}/merge_requests
      query: {state: merged, updated_after: "{{ poll.last_success_at }}", per_page: 100}
      pagination: *all
      created_at: merged_at
      sort: merged_at
    sample: {<<: *merge_request, state: merged, merged_at: "2027-03-02T14:00:00.000Z"}
  pipeline_failed:
    title: Pipeline failed
    description: A pipeline fails. One that is retried and fails again does not fire twice.
    inputs:
      project: *project
      ref: {title: Branch or tag, description: Leave it empty for all of them.}
    trigger:
      url: /api/v4/projects/{{ input.project }}/pipelines
      query: {status: failed, ref: "{{ input.ref }}", updated_after: "{{ poll.last_success_at }}", per_page: 100}
      pagination: *all
      sort: updated_at
    sample:
      id: 55020931
      status: failed
      ref: main
      web_url: https://gitlab.com/acme/shop/-/pipelines/55020931
      updated_at: "2027-03-02T14:06:00.000Z"

actions:
  create_issue:
    title: Create an issue
    inputs:
      project: *project
      title: {title: Title, required: true}
      description: &text
        title: Description
        description: A line that an expression begins with / is not taken for a quick action.
        format: multiline
        escapes: slash_commands
      labels: {title: Labels, description: Separated by commas.}
    request:
      method: POST
      url: /api/v4/projects/{{ input.project }}/issues
      json: {title: "{{ input.title }}", description: "{{ input.description }}", labels: "{{ input.labels }}"}
    sample: *issue
  add_comment:
    title: Comment on an issue
    inputs:
      project: *project
      number: {title: Issue number, description: Its iid., type: integer, required: true}
      body: {<<: *text, title: Comment, required: true}
    request:
      method: POST
      url: /api/v4/projects/{{ input.project }}/issues/{{ input.number }}/notes
      json: {body: "{{ input.body }}"}
    sample: {id: 7710905, body: It happens in every browser., created_at: "2027-03-01T09:30:00.000Z"}
