name: Prometheus
summary: Alerts and queries on your own Prometheus server.
keywords: [metrics, monitoring, promql]
icon: prometheus
docs: https://prometheus.io/docs/prometheus/latest/querying/api/
checked: {against: program, note: Every event and action is tested against a running Prometheus.}
needs_connection: true

shared:
  server: &server {title: Server URL, format: uri, required: true, example: "https://prometheus.example.com"}
  query: &query {title: Query, description: In PromQL., required: true, example: up == 0}
  firing: &firing [{field: state, op: equals, value: firing}]
  alert: &alert
    labels: {alertname: DiskFull, severity: warning, instance: "db-1:9100"}
    annotations: {summary: The disk is 93% full.}
    state: firing
    value: "9.3e-01"
    activeAt: "2027-03-01T09:00:00.123Z"
  series: &series {metric: {job: shop, instance: "web-1:8000"}, value: [1803891600.123, "0"]}

sign_in:
  - id: open
    title: No log-in
    inputs: {server: *server}
    connection: {type: url, base_url: "{{ input.server }}"}
  - id: password
    title: User name and password
    inputs:
      server: *server
      username: {title: User name, required: true}
      password: {title: Password, format: password, required: true}
    connection:
      type: basic
      username: "{{ input.username }}"
      password: "{{ input.password }}"
      base_url: "{{ input.server }}"
  - id: token
    title: Bearer token
    inputs:
      server: *server
      token: {title: Token, format: password, required: true}
    connection: {type: bearer, token: "{{ input.token }}", base_url: "{{ input.server }}"}
test: {list: build}

lists:
  build:
    trigger: {url: /api/v1/status/buildinfo, items: data, key: version}

events:
  alert_firing:
    title: Alert starts firing
    description: An alerting rule begins to fire. One that begins and ends between two polls is not seen.
    trigger:
      url: /api/v1/alerts
      items: data.alerts
      # An alert that the baseline met while it was pending is new once it fires.
      key: [labels, activeAt, state]
      sort: activeAt
    only: *firing
    every: 1m
    sample: *alert
  alert_resolved:
    title: Alert resolved
    description: An alert that was firing is missing from two polls in a row.
    trigger: {url: /api/v1/alerts, items: data.alerts, key: [labels, state], fires_on: removed, ignore: value}
    only: *firing
    every: 1m
    sample: *alert
  query_matches:
    title: Query starts or stops matching
    description: >-
      A series enters the query's result, with event.type "created", or is missing from two polls in a row, with
      "removed".
    inputs: {query: *query}
    trigger:
      url: /api/v1/query
      query: {query: "{{ input.query }}"}
      items: data.result
      key: metric
      # The result of sum() has no labels to be a key, and is then known by all else.
      ignore: value
      fires_on: [created, removed]
    every: 1m
    sample: *series

actions:
  run_query:
    title: Run a query
    inputs: {query: *query}
    request: {url: /api/v1/query, query: {query: "{{ input.query }}"}}
    sample: {status: success, data: {resultType: vector, result: [*series]}}
