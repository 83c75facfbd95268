# How the forms read, by the name of each class of the document's schema. The keys are those of `Spec`.
# A field or a step type that is not named here still gets a control, labelled from its name.

step types:
  app: Use an app
  webhook: Send a webhook
  http: HTTP request
  email: Send an email
  condition: Continue only if
  poll: Poll until done
  set: Set a value
  store: Remember or recall
  for_each: For each
  delay: Delay
  wait: Wait for approval

trigger type:
  kind: choice
  label: Starts with
  default: poll
  options:
    poll: Polling an API for new records
    app: An event in an app
    schedule: A schedule
    webhook: An incoming webhook
    manual: Run now, or a call to the API

Document:
  name: {offers: "", placeholder: New orders to Slack}
  trigger: {label: ""}
  schedule: {label: "", preview: schedule, fields: {every: {fields: {amount: {placeholder: "15"}}}}}
  steps: {label: ""}
  concurrency:
    section: Concurrency
    label: Runs at once
    width: 4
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
  headers: {add: Add header, placeholder: Authorization, width: 12}
  query: {label: Query parameters, add: Add parameter, placeholder: limit}
  body_type:
    kind: choice
    picks_neighbour: true
    label: Request body
    width: 4
    default: json
    options: {json: JSON, body: "XML, plain text or a file", form: Form fields, multipart: Form fields and files}
    when: {method: [POST, PUT, PATCH, DELETE, QUERY, PROPFIND, PROPPATCH, REPORT, SEARCH, MKCOL, MKCALENDAR]}
  json:
    kind: json
    label: JSON body
    lines: 4
    when: {body_type: [json]}
    placeholder: '{"id": "{{ trigger.id }}"}'
    help: Type `{{` for a field of the record, or `$` for a secret.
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
    section: Request and response
    width: 4
    offers: connections
    placeholder: None
    help: A stored sign-in.
  timeout: {section: Request and response, width: 4, placeholder: 60s, help: For the whole exchange.}
  rate: {section: Request and response, label: Rate limit, width: 4, placeholder: 10/s, help: "The most requests to send, such as 10/s, 100/m or 5000/h."}
  format:
    section: Request and response
    label: Response format
    width: 4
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
  url:
    label: API endpoint URL
    add: Add another URL
    item: {placeholder: "https://api.example.com/orders"}
    help: Type `$` for a secret or the session ID.
  json: {placeholder: '{"status": "pending"}', help: "Type `$` for a secret or the session ID."}
  success_codes:
    default: [200, 201, 202, 204]
    help: Any other status is recorded as “Not matched”. A redirect is followed unless its code is chosen.
  retries: {section: Request and response, width: 4, help: After a network error or 5xx.}
  items:
    label: Where the records are
    width: 6
    offers: ""
    placeholder: The whole response
    help: A path such as `data.orders`, or for a web page a CSS selector such as `li.job`.
  key:
    label: What identifies a record
    width: 6
    add: Add a field
    item: {offers: fields, placeholder: "id, else key, else its content"}
  created_at:
    label: When a record was created
    width: 6
    offers: fields
    help: A record from before the baseline then never counts as new, even if no poll has listed it yet.
  fires_on:
    label: Fire when
    help: Choose any of the first three, or one or both of the next two, or one of the others alone.
    alone: [response, response_changed, status_changed]
    options:
      created: A record is new
      updated: A record changes
      removed: A record is gone
      starts_matching: A record starts to pass the filter
      stops_matching: A record stops passing it
      response: Any poll succeeds
      response_changed: The response changes
      status_changed: The API goes down or up
  filter:
    kind: filter
    label: ""
    preview: matches
    fields:
      mode:
        kind: choice
        label: Filter
        width: 4
        default: rules
        options: {rules: By conditions, expression: By a JSONata expression}
      itself:
        label: ""
        when: {mode: [rules]}
        add: Add condition group
        help: A record passes if every condition of any one group holds. With no groups, all pass.
        starter: [{op: equals}]
        item: {label: All of these hold, add: Add condition, starter: {op: equals}, item: {label: Condition}}
      expression:
        label: Expression
        lines: 2
        offers: placeholders
        placeholder: plan = 'premium' and total > 100
        when: {mode: [expression]}
  pagination: {section: Pagination, label: ""}
  each:
    section: For each of a list
    label: ""
  first_poll:
    section: First poll, order and limits
    label: On the first poll
    width: 6
    options: {baseline: "Remember existing records, run none", run: Run the existing records too}
  sort:
    section: First poll, order and limits
    label: Start in order of
    width: 6
    offers: fields
    placeholder: The source’s order
    help: A leading `-` reverses it.
  limit:
    section: First poll, order and limits
    label: Most runs a poll
    width: 6
    placeholder: No limit
    help: The rest are held, and start on later polls.
  hold_above:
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
  verify: {label: Signature, help: "With this, a webhook that is not signed with the secret is refused."}
  key:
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
  header: {label: Or the response header that holds it, width: 6, when: {type: [cursor, next_url]}}
  param: {label: Parameter, width: 6, offers: "", when: &sent {type: [cursor, page, offset]}}
  in: {label: Sent in, width: 6, when: *sent, options: {query: The query string, json: The JSON body}}
  start: {label: First page, width: 6, placeholder: "1", when: {type: [page]}}
  max_pages: {label: Most pages a poll, width: 6, when: *paged}
  has_more: {label: Path that says there is more, width: 6, offers: "", when: *paged}

Rule:
  field: {width: 4, offers: fields}
  op: {label: Operator, width: 4}
  value: {width: 4}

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
  type: {kind: hidden}
  id:
    section: Name and order
    label: Step ID
    width: 6
    offers: ""
    help: Letters, digits, `_` and `-`. Later steps read its output as `results.ID`.
  if: {section: Name and order, label: Run only if, width: 6, placeholder: Always}
  needs:
    section: Name and order
    kind: needs
    label: ""
    fields:
      mode:
        kind: choice
        label: Starts after
        width: 6
        default: previous
        options: {previous: The step before, nothing: The trigger, named: Steps that I name}
      itself: {label: Those steps, width: 6, when: {mode: [named]}, item: {offers: steps}}
  continue_to:
    section: Name and order
    label: Then choose a branch
    add: Add branch
    help: The first that holds goes on, and the others are skipped.
  on_error:
    section: Failures and retries
    label: If it fails
    width: 6
    options: {fail: Fail the run, continue: Carry on}
  retry: {section: Failures and retries, label: ""}
  fail_when: {section: Failures and retries, label: Count as failed when, width: 6}
  terminate_when: {section: Failures and retries, label: Stop the run when, width: 6}

Retry:
  max_attempts: {label: Most attempts, width: 3}
  initial_interval: {label: First pause, width: 3, placeholder: 1s}
  backoff: {label: Grows by, width: 3}
  max_interval: {label: Longest pause, width: 3, placeholder: 1h}

Branch:
  to: {label: Go to, width: 4, offers: steps}
  when: {width: 8, placeholder: Always}

RequestStep:
  format: {options: {<<: *formats, binary: A file}}

HttpStep:
  until: {section: Failures and retries, label: Repeat until, help: At the pace of the retries.}

WebhookStep:
  json: {placeholder: "The event: type, key, record, previous and changes"}

PollStep:
  until: {item: {placeholder: response.done = true}, help: All of these must hold.}
  every: {label: Ask every, width: 6, placeholder: 5s}
  max_wait: {label: Give up after, width: 6, placeholder: 90s, help: "It then ends with `done: false`."}

EmailStep:
  to: {add: Add recipient, item: {placeholder: team@example.com}}
  subject: {}
  text: {label: Message, lines: 5, help: "Type `{{` for a field of the record."}
  attachments: {add: Add attachment, item: {placeholder: "{{ results.download }}"}, help: Files from the record or from earlier steps.}
  html:
    section: HTML, copies and replies
    label: Message in HTML
    lines: 5
    help: Inserted values are escaped. If the message above is empty, it is made from this one.
  cc: {section: "HTML, copies and replies", label: Copy to, width: 6, add: Add recipient}
  reply_to: {section: "HTML, copies and replies", label: Replies go to, width: 6}

ConditionStep:
  when: {label: Condition, placeholder: trigger.total > 100}

SetStep:
  value: {kind: json, lines: 3, help: "Text, JSON or an expression. Type `{{` for a field of the record."}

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

ForEachStep:
  items: {label: List, placeholder: trigger.lines, help: The steps below read each element as `item`.}
  steps: {label: ""}
