name: Airtable
summary: Records in an Airtable table.
keywords: [database, spreadsheet]
icon: airtable
docs: https://airtable.com/developers/web/api/introduction
checked:
  against: code
  note: >-
    Airtable publishes no description. Listing, paging, creating and updating were compared with the requests that its
    JavaScript library sends. The formulas, the sign-in's test and the choices rest on prose docs.
url: https://api.airtable.com
needs_connection: true

sign_in:
  - id: token
    title: Access token
    help: >-
      At airtable.com/create/tokens, make one for your bases with the scopes data.records:read and schema.bases:read,
      and data.records:write for the actions.
    inputs:
      token: {title: Personal access token, format: password, required: true}
    # Past five requests a second, Airtable refuses all for 30 seconds.
    connection: {type: bearer, token: "{{ input.token }}", rate: 4/s}
test: {list: user}

shared:
  base: &base {title: Base, required: true, pattern: '^app\w+$', example: appA1b2C3d4E5f6G7, choices: {list: bases}}
  table: &table {title: Table, required: true, example: Leads, choices: {list: tables}}
  fields: &fields {title: Fields, description: By the columns' names., type: object, required: true, example: {Name: Acme Ltd}}
  # The free plan has 1,000 calls a month. Asking hourly for what has changed takes about 730, however large the table.
  changes: &changes
    url: /v0/{{ input.base }}/{{ input.table }}
    items: records
    pagination: {type: cursor, path: offset, param: offset, read: all}
    created_at: createdTime
    sort: createdTime
  record: &record {id: recA1b2C3d4E5f6G7, fields: {Name: Acme Ltd}, createdTime: "2027-03-01T09:00:00.000Z"}

lists:
  user:
    trigger: {url: /v0/meta/whoami}
  bases:
    trigger: {url: /v0/meta/bases, items: bases, pagination: {type: cursor, path: offset, param: offset, read: all}}
  tables:
    inputs: {base: *base}
    trigger: {url: "/v0/meta/bases/{{ input.base }}/tables", items: tables}

events:
  new_record:
    title: New record
    description: A record is added to a table. It polls hourly unless you set a schedule, to suit Airtable's free plan.
    inputs: {base: *base, table: *table}
    trigger:
      <<: *changes
      query: {filterByFormula: "IS_AFTER(CREATED_TIME(), '{{ poll.last_success_at }}')"}
    every: 1h
    sample: *record
  new_or_changed_record:
    title: New or changed record
    description: A record is added or edited. It polls hourly unless you set a schedule, to suit Airtable's free plan.
    inputs: {base: *base, table: *table}
    trigger:
      <<: *changes
      query:
        filterByFormula: >-
          OR(IS_AFTER(CREATED_TIME(), '{{ poll.last_success_at }}'),
          IS_AFTER(LAST_MODIFIED_TIME(), '{{ poll.last_success_at }}'))
      fires_on: [created, updated]
      # An attachment gets new URLs every two hours.
      ignore: [fields.*.url, fields.*.thumbnails]
    every: 1h
    sample: *record

actions:
  create_record:
    title: Create a record
    inputs: {base: *base, table: *table, fields: *fields}
    request:
      method: POST
      url: /v0/{{ input.base }}/{{ input.table }}
      json: {fields: "{{ input.fields }}", typecast: true}
    sample: *record
  update_record:
    title: Update a record
    description: The fields that are not named stay as they are.
    inputs:
      base: *base
      table: *table
      record: {title: Record id, required: true, pattern: '^rec\w+$', example: recA1b2C3d4E5f6G7}
      fields: *fields
    request:
      method: PATCH
      url: /v0/{{ input.base }}/{{ input.table }}/{{ input.record }}
      json: {fields: "{{ input.fields }}", typecast: true}
    sample: *record
