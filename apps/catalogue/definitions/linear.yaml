name: Linear
summary: Issues and comments in a Linear workspace.
keywords: [tickets]
icon: linear
docs: https://linear.app/developers/graphql
checked: {against: description, note: Every query and its variables were validated against Linear's GraphQL schema.}
url: https://api.linear.app
needs_connection: true
defaults: {method: POST, url: /graphql}
failures:
  - {path: "errors[0].message", message: Linear refused the request.}

sign_in:
  - id: key
    title: API key
    help: In Linear's Settings, open Security & access and make a personal API key.
    inputs:
      key: {title: API key, format: password, required: true}
    connection: {type: header, key: Authorization, value: "{{ input.key }}"}
test: {list: user, label: name}

shared:
  team: &team {title: Team, description: Leave it empty for every team., pattern: '^[\w-]+$', example: 9cfb482a-81e3-4154-b5b9-2c805e70a02d, choices: {list: teams}}
  # Linear does not say which way it sorts. So these ask for all since the last poll, and the order plays no part.
  issues: &issues
    items: data.issues.nodes
    pagination:
      type: cursor
      path: data.issues.pageInfo.endCursor
      has_more: data.issues.pageInfo.hasNextPage
      param: variables.after
      in: json
      read: all
  query: &query |
    query ($filter: IssueFilter, $after: String) {
      issues(filter: $filter, first: 50, after: $after) {
        nodes {
          id identifier title description url priorityLabel createdAt completedAt
          state { name } team { key } assignee { name } creator { name }
        }
        pageInfo { hasNextPage endCursor }
      }
    }
  issue: &issue
    id: 6f1c2a90-0b7e-4f43-9a55-3d2e8c41b7aa
    identifier: ENG-17
    title: Checkout fails with an empty basket
    description: The page stays blank after pressing Pay.
    url: https://linear.app/acme/issue/ENG-17
    priorityLabel: High
    state: {name: Todo}
    team: {key: ENG}
    assignee: {name: Developer}
    createdAt: "2027-03-01T09:00:00.000Z"

lists:
  user:
    trigger: {json: {query: "query { viewer { id name } }"}, items: data.viewer}
  teams:
    trigger: {json: {query: "query { teams(first: 250) { nodes { id name } } }"}, items: data.teams.nodes}

events:
  new_issue:
    title: New issue
    description: An issue is created.
    inputs: {team: *team}
    trigger:
      <<: *issues
      json:
        query: *query
        variables: {filter: {createdAt: {gte: "{{ poll.last_success_at }}"}, team: {id: {eq: "{{ input.team }}"}}}}
      created_at: createdAt
      sort: createdAt
    sample: *issue
  issue_completed:
    title: Issue completed
    description: An issue is moved to a completed state, such as Done.
    inputs: {team: *team}
    trigger:
      <<: *issues
      json:
        query: *query
        variables: {filter: {completedAt: {gte: "{{ poll.last_success_at }}"}, team: {id: {eq: "{{ input.team }}"}}}}
      key: [id, completedAt]
      created_at: completedAt
      sort: completedAt
    sample: {<<: *issue, state: {name: Done}, completedAt: "2027-03-02T14:00:00.000Z"}

actions:
  create_issue:
    title: Create an issue
    inputs:
      team: {<<: *team, description: "", required: true}
      title: {title: Title, required: true}
      description: {title: Description, format: multiline}
      priority: {title: Priority, description: "From 1, urgent, to 4, low.", type: integer, enum: [1, 2, 3, 4]}
    request:
      json:
        query: |
          mutation ($input: IssueCreateInput!) { issueCreate(input: $input) { success issue { id identifier url } } }
        variables:
          input:
            teamId: "{{ input.team }}"
            title: "{{ input.title }}"
            description: "{{ input.description }}"
            priority: "{{ input.priority }}"
    failures: [{path: data.issueCreate.success, matches: "false", message: Linear did not create the issue.}]
    sample: {data: {issueCreate: {success: true, issue: {identifier: ENG-17, url: "https://linear.app/acme/issue/ENG-17"}}}}
  add_comment:
    title: Add a comment
    inputs:
      issue: {title: Issue, description: Its id or its identifier., required: true, example: ENG-17}
      body: {title: Comment, format: multiline, required: true}
    request:
      json:
        query: |
          mutation ($input: CommentCreateInput!) { commentCreate(input: $input) { success comment { id url } } }
        variables: {input: {issueId: "{{ input.issue }}", body: "{{ input.body }}"}}
    failures: [{path: data.commentCreate.success, matches: "false", message: Linear did not add the comment.}]
    sample: {data: {commentCreate: {success: true, comment: {url: "https://linear.app/acme/issue/ENG-17#comment-4b1d"}}}}
