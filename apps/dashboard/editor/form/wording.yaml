# How the forms read, by the name of each class of the document's schema. The keys are those of `Spec`.
# A field or a step type that is not named here still gets a control, labelled from its name.

step types:
  app: Use an app
  webhook: Send a webhook
  http: HTTP request
  email: Send an email
  branch: Branch
  condition: Continue only if
  poll: Poll until done
  set: Set a value
  store: Remember or recall
  for_each: For each
  delay: Delay
  wait: Wait for approval or callback

new steps:
  branch:
    continue_to: [{name: Path A, when: &unfinished [[{op: equals}]]}, {name: Otherwise}]
  condition: {when: *unfinished}
  poll: {until: *unfinished}

trigger types:
  poll: Poll an API
  webhook: Incoming webhook
  schedule: On a schedule
  manual: Run now
  app: An event in an app

condition:
  fields:
    mode:
      kind: choice
      picks_neighbour: true
      label: Written as
      default: rules
      options: {rules: Conditions, expression: JSONata}
    rules:
      when: {mode: [rules]}
      add: Add condition
      add_more: Or
      starter: [{op: equals}]
      item: {label: Condition group, add: And, starter: {op: equals}, item: {label: Condition}}
    expression:
      label: Expression
      offers: expression
      placeholder: trigger.total > 100
      when: {mode: [expression]}

Document:
  name: {offers: "", placeholder: New orders to Slack}
  schedule: {label: "", placed_apart: true, preview: schedule, fields: {every: {fields: {amount: {placeholder: "15"}}}}}
  concurrency:
    label: Runs at once
    help: With 1, runs keep their order, even through retries.
  context:
    section: Constants
    label: Constants
    add: Add constant
    placeholder: channel
    item: {offers: ""}
    help: Expressions read these as `context.name`. A value is text or JSON.
  slug:
    section: Slug
    label: Slug
    offers: ""
    width: 6
    placeholder: new-orders
    help: Names it in the API and in files, in place of its id. To take it away, write `slug:` with no value in YAML.
  batch:
    section: Batch
    label: Collect records and send them together
    preview: batch
    help: >-
      On this schedule one run starts, and its `trigger` is the list of records: `{{ $join(trigger.title, "\n") }}`
      gives a line for each. Leave it empty for a run per record.
  alert_after_silence:
    section: Alerts
    label: Alert after nothing new for
    width: 4
    placeholder: 6h
    help: Owners are told when polls have found nothing new for this long. Leave it empty for no such alert.

RequestFields:
  method:
    kind: choice
    label: HTTP method
    width: 3
    options:
      {GET: GET, POST: POST, PUT: PUT, PATCH: PATCH, DELETE: DELETE, HEAD: HEAD, OPTIONS: OPTIONS, QUERY: QUERY,
       PURGE: PURGE, PROPFIND: PROPFIND, PROPPATCH: PROPPATCH, REPORT: REPORT, SEARCH: SEARCH, MKCOL: MKCOL,
       MKCALENDAR: MKCALENDAR, COPY: COPY, MOVE: MOVE}
  url: {label: URL, width: 9, placeholder: "https://example.com/hooks/orders"}
  headers: {section: "Sign-in, headers and query", add: Add header, placeholder: Authorization}
  query: {section: "Sign-in, headers and query", label: Query parameters, add: Add parameter, placeholder: limit}
  body_type:
    kind: choice
    picks_neighbour: true
    label: Request body
    default: json
    options: {json: JSON, body: "XML, plain text or a file", form: Form fields, multipart: Form fields and files}
    when: {method: [POST, PUT, PATCH, DELETE, QUERY, PROPFIND, PROPPATCH, REPORT, SEARCH, MKCOL, MKCALENDAR]}
  json:
    kind: json
    label: JSON body
    lines: 4
    when: {body_type: [json]}
    placeholder: '{"id": "{{ trigger.id }}"}'
  body:
    label: Body
    lines: 4
    when: {body_type: [body]}
    help: Say what it is in a Content-Type header. Inserted values are escaped for JSON and XML.
  form: {label: Form fields, add: Add field, when: {body_type: [form]}}
  multipart:
    label: Form fields and files
    add: Add field
    when: {body_type: [multipart]}
    help: A value that is a file, such as `{{ results.download }}`, is uploaded.
  connection:
    section: Sign-in, headers and query
    offers: connections
    placeholder: None
    help: A stored sign-in.
  timeout: {section: Request and response, width: 4, placeholder: 60s, help: For the whole exchange.}
  rate: {section: Request and response, label: Rate limit, width: 4, offers: "", placeholder: 10/s, help: "The most requests to send, such as 10/s, 100/m or 5000/h."}
  format:
    section: Request and response
    label: Response format
    options: &formats {json: JSON, ndjson: JSON Lines, xml: XML, text: Plain text, feed: "RSS, Atom or JSON feed", csv: CSV, html: A web page}
  columns:
    section: Request and response
    label: Column names
    width: 8
    add: Add a column
    item: {offers: ""}
    when: {format: [csv]}
    help: Only for a file that has no header row.
  delimiter:
    section: Request and response
    label: Separator
    width: 4
    offers: ""
    placeholder: Found from the file
    when: {format: [csv]}
    help: One character, or `tab`.
  fields:
    section: Request and response
    label: Fields of the page
    add: Add field
    placeholder: title
    item: {offers: "", placeholder: h2}
    when: {format: [html]}
    help: A CSS selector gives an element’s text, and `a @href` an attribute. With none, you get the whole text.
  success_codes:
    section: Request and response
    kind: codes
    label: Success status codes
    help: With none chosen, any 2xx is a success. A redirect is followed unless its code is chosen.
    fields:
      usual:
        kind: checks
        options:
          "200": 200 OK
          "201": 201 Created
          "202": 202 Accepted
          "204": 204 No Content
          "206": 206 Partial Content
          "301": 301 Moved Permanently
          "302": 302 Found
          "303": 303 See Other
          "304": 304 Not Modified
          "307": 307 Temporary Redirect
          "308": 308 Permanent Redirect
      other: {label: Other codes, width: 4, placeholder: "207, 404"}

PollTrigger:
  method: {width: 12}
  url:
    width: 12
    label: API endpoint URL
    add: Add another URL
    item: {placeholder: "https://api.example.com/orders"}
  json: {placeholder: '{"status": "pending"}'}
  success_codes:
    default: [200, 201, 202, 204, 207]
    help: Any other status is recorded as “Not matched”. A redirect is followed unless its code is chosen.
  retries: {section: Request and response, width: 4, help: After a network error or 5xx.}
  items:
    section: Finding the records
    label: Where the records are
    width: 6
    offers: ""
    placeholder: The whole response
    help: A path such as `data.orders`, or for a web page a CSS selector such as `li.job`.
  key:
    section: Finding the records
    label: What identifies a record
    width: 6
    add: Add a field
    item: {offers: fields, placeholder: "id, else key, else its content"}
  created_at:
    section: Finding the records
    label: When a record was created
    width: 6
    offers: fields
    help: A record from before the baseline then never counts as new, even if no poll has listed it yet.
  fires_on:
    section: When it fires
    label: Fire when
    help: Choose any of the first three, or one or both of the next two, or one of the others alone.
    compatible: [[created, updated, removed], [starts_matching, stops_matching]]
    options:
      created: A record is new
      updated: A record changes
      removed: A record is gone
      starts_matching: A record starts to pass the filter
      stops_matching: A record stops passing it
      response: Any poll succeeds
      response_changed: The response changes
      status_changed: The API goes down or up
  filter: &filter {placed_apart: true, help: Only records that pass start a run.}
  pagination: {section: Pagination, label: ""}
  each:
    section: For each of a list
    label: ""
  first_poll: &first_poll
    section: First poll, order and limits
    label: On the first poll
    options: {baseline: "Remember existing records, run none", run: Run the existing records too}
  sort:
    section: First poll, order and limits
    label: Start in order of
    width: 6
    offers: fields
    placeholder: The source’s order
    help: A leading `-` reverses it.
  limit: &limit
    section: First poll, order and limits
    label: Most runs a poll
    width: 6
    placeholder: No limit
    help: The rest are held, and start on later polls.
  hold_above: &hold_above
    section: First poll, order and limits
    label: Hold a flood above
    width: 6
    placeholder: Never
    help: More new records than this wait until someone releases them.
  watch:
    section: What counts as a change
    label: Only these fields
    width: 6
    item: {offers: fields, placeholder: Every field}
  ignore:
    section: What counts as a change
    label: Not these fields
    width: 6
    item: {offers: fields, placeholder: None}
  checkpoint:
    section: Asking for changes only
    width: 6
    offers: ""
    help: A path in the last page. The next request reads its value as `poll.checkpoint`.
  overlap:
    section: Asking for changes only
    width: 6
    placeholder: 5m
    help: How far `poll.last_success_at` is set back.
  shape:
    section: Output
    label: The records are
    width: 6
    options: {list: A list, map: The entries of an object, rows: Rows under a header row}
  output:
    section: Output
    label: Output placeholder
    width: 6
    offers: ""
    placeholder: trigger
    help: A second name for `trigger` in later steps.
  include_body: {section: Output, label: Add the whole response as raw__body, width: 6}
  include_request: {section: Output, label: Add the request as __request, width: 6}

WebhookTrigger:
  filter: *filter
  verify: {section: Signature, label: "", help: "With this, a webhook that is not signed with the secret is refused."}
  key:
    section: Repeats
    label: What identifies a delivery
    placeholder: "{{ event.headers.`x-github-delivery` }}"
    help: A webhook whose key has come in the last 30 days starts no run.

Verification:
  scheme:
    label: Signed as by
    width: 4
    options:
      {github: GitHub or Gitea, stripe: Stripe, slack: Slack, standard: Standard Webhooks or Svix,
       hmac_sha256: "Another sender, with HMAC-SHA256"}
  secret: {width: 4, placeholder: "${WEBHOOK.SECRET}", help: One that you paste here is stored as a secret.}
  header: {width: 4, offers: "", placeholder: X-Signature, when: {scheme: [hmac_sha256]}}

ParentRequest:
  url:
    label: URL of the list
    placeholder: https://api.example.com/repositories
    help: The trigger’s own request is then made for each one listed here, and reads it as `{{ parent.name }}`.
  items: {label: Where they are, width: 6, offers: "", placeholder: The whole response}
  key: {label: What identifies each, width: 6, add: Add a field, item: {offers: "", placeholder: "id, else key"}}
  filter: {label: Only those for which, placeholder: archived = false}
  pagination: {section: Pages of the list, label: ""}
  shape:
    section: Request and response
    label: They are
    width: 6
    options: {list: A list, map: The entries of an object, rows: Rows under a header row}

AppPart:
  app: {kind: hidden}
  connection: {offers: connections, placeholder: None}
  with: {label: Inputs}

AppTrigger:
  event: {kind: hidden}
  filter: *filter
  first_poll: *first_poll
  limit: *limit
  hold_above: *hold_above

AppStep:
  action: {kind: hidden}

Pagination:
  type:
    label: Next page
    width: 6
    options:
      "": None (one page)
      link: In the Link header
      next_url: A URL in the body
      cursor: A cursor in the body
      page: By page number
      offset: By offset
  read:
    width: 6
    when: &paged {type: [link, next_url, cursor, page, offset]}
    options: {until_known: Until a known page (newest first), all: Every page}
  path: {label: Path in the body, width: 6, offers: "", when: {type: [next_url, cursor]}}
  header: {label: Or the response header that holds it, width: 6, offers: "", when: {type: [cursor, next_url]}}
  param: {label: Parameter, width: 6, offers: "", when: &sent {type: [cursor, page, offset]}}
  in: {label: Sent in, width: 6, when: *sent, options: {query: The query string, json: The JSON body}}
  start: {label: First page, width: 6, placeholder: "1", when: {type: [page]}}
  max_pages: {label: Most pages a poll, width: 6, when: *paged}
  has_more: {label: Path that says there is more, width: 6, offers: "", when: *paged}

Rule:
  field: {offers: rule_field, placeholder: Choose a field}
  op: {label: Operator, width: 6}
  value: {width: 6, placeholder: Value}

Schedule:
  every:
    kind: interval
    label: ""
    fields:
      amount: {label: Interval value, width: 6, when: {unit: [s, m, h, d]}}
      unit:
        kind: choice
        label: Interval type
        width: 6
        default: m
        options:
          s: Seconds
          m: Minutes
          h: Hours
          d: Days
          hourly: Once an hour
          daily: Once a day
  cron:
    section: Cron, time zone and hours
    label: Custom cron expression
    width: 6
    offers: ""
    placeholder: 0 9 * * 1
    help: Five fields. It overrides the interval.
  timezone: {section: "Cron, time zone and hours", label: Time zone, width: 6, offers: zones, placeholder: The account’s}
  windows:
    section: Cron, time zone and hours
    label: Only during these hours
    add: Add window
    starter: {days: [mon, tue, wed, thu, fri], from: "09:00", to: "17:00"}

Window:
  days:
    options: {mon: Monday, tue: Tuesday, wed: Wednesday, thu: Thursday, fri: Friday, sat: Saturday, sun: Sunday}
  from: {width: 6, offers: ""}
  to: {width: 6, offers: ""}

Step:
  name: {label: Step name, offers: "", placed_apart: true}
  continue_to:
    kind: paths
    label: Paths
    only_if_set: true
    help: A record takes the first path whose conditions hold. Steps below the paths run after any of them.
  if: {section: Run only if, label: Condition, help: "Otherwise this step is skipped, and those after it still run."}
  on_error:
    section: Failures and retries
    label: If it fails
    options: {fail: Fail the run, continue: Carry on}
  retry: {section: Failures and retries, label: ""}
  fail_when: {section: Failures and retries, label: Count as failed when}
  terminate_when: {section: Failures and retries, label: Stop the run when}
  id:
    section: ID and order
    label: Step ID
    offers: ""
    help: Later steps read its output as `results.ID`. It follows the name, and what refers to it follows too.
  needs:
    section: ID and order
    kind: needs
    label: ""
    fields:
      mode:
        kind: choice
        label: Starts after
        default: previous
        options: {previous: The step above, nothing: The trigger, named: Steps that I choose}
      steps: {kind: checks, label: Those steps, when: {mode: [named]}}

Retry:
  max_attempts: {label: Most attempts, width: 6}
  initial_interval: {label: First pause, width: 6, placeholder: 1s}
  backoff: {label: Grows by, width: 6}
  max_interval: {label: Longest pause, width: 6, placeholder: 1h}

Branch:
  name: {label: Path name, offers: ""}
  when: {label: Taken when}
  to: {kind: hidden}

BranchStep:
  if: &rare {only_if_set: true}
  on_error: *rare
  retry: *rare
  fail_when: *rare
  terminate_when: *rare

RequestStep:
  format: {options: {<<: *formats, binary: A file}}

HttpStep:
  json: {starter: "{{ trigger }}"}
  until: {section: Failures and retries, label: Repeat until, help: At the pace of the retries.}

WebhookStep:
  json: {placeholder: "The event: type, key, record, previous and changes"}

PollStep:
  method: {kind: hidden}
  url: {width: 12}
  until: {label: Done when, help: "Test the step to pick from its answer. With no condition, it is `response.done = true`."}
  every: {label: Ask every, width: 6, placeholder: 5s}
  max_wait: {label: Give up after, width: 6, placeholder: 90s, help: "It then ends with `done: false`."}

EmailStep:
  to: {add: Add recipient, item: {placeholder: team@example.com}}
  subject: {}
  text: {label: Message, lines: 5}
  attachments: {add: Add attachment, item: {placeholder: "{{ results.download }}"}, help: Files from the record or from earlier steps.}
  html:
    section: HTML, copies and replies
    label: Message in HTML
    lines: 5
    help: Inserted values are escaped. If the message above is empty, it is made from this one.
  cc: {section: "HTML, copies and replies", label: Copy to, width: 6, add: Add recipient}
  reply_to: {section: "HTML, copies and replies", label: Replies go to, width: 6}

ConditionStep:
  when: {label: Condition, help: "Otherwise the run stops here, and does not count as failed."}

SetStep:
  value: {kind: json, lines: 3, help: "Text, JSON or an expression."}

StoreStep:
  op:
    label: Operation
    width: 4
    options: {get: Recall a value, set: Remember a value, add: Add to a number, delete: Forget a value}
  key: {width: 8, placeholder: "{{ event.key }}"}
  value: {kind: json, lines: 2, when: {op: [set, add]}, help: "Text, JSON or an expression. Adding nothing adds 1."}
  ttl: {label: Forget after, width: 6, placeholder: Never, when: {op: [set, add]}}
  scope: {label: Shared by, width: 6, options: {automation: This automation’s runs, account: All automations}}

DelayStep:
  for: {width: 6, placeholder: 10m}
  until: {label: Or until, width: 6, placeholder: "{{ trigger.starts_at }}"}

WaitStep:
  timeout: {label: Give up after, width: 6, placeholder: 3 days}
  from:
    label: Takes the answer to
    width: 6
    offers: ""
    placeholder: The step that asked last
    help: The ID of a step that sends `${RESUME_URL}`. Needed only if several have asked.

ForEachStep:
  items: {label: List, help: The steps inside read each element as `item`.}
