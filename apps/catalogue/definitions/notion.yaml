name: Notion
summary: Pages in a Notion database.
keywords: [wiki, notes]
icon: notion
docs: https://developers.notion.com/reference/intro
checked:
  against: code
  note: >-
    Requests and fields were compared, by reading, with the types in Notion's own JavaScript library, for version
    2025-09-03.
url: https://api.notion.com
needs_connection: true
defaults:
  headers: {Notion-Version: "2025-09-03"}

sign_in:
  - id: token
    title: Integration token
    help: Make an internal integration at notion.so/profile/integrations, and give it access to your databases.
    inputs:
      token: {title: Integration token, format: password, required: true}
    connection: {type: bearer, token: "{{ input.token }}", rate: 3/s}
test: {list: bot, label: name}

shared:
  data_source: &data_source
    title: Database
    description: If you type it, give the id of its data source.
    required: true
    pattern: ^[0-9a-f-]{32,36}$
    example: 1f2e3d4c5b6a47988796a5b4c3d2e1f0
    choices: {list: data_sources, label: "title[0].plain_text"}
  pages: &pages {type: cursor, path: next_cursor, has_more: has_more, param: start_cursor, in: json, read: all}
  page: &page
    id: 2a3b4c5d-6e7f-4809-9a1b-2c3d4e5f6071
    url: https://www.notion.so/Launch-plan-2a3b4c5d6e7f48099a1b2c3d4e5f6071
    properties: {Name: {title: [{plain_text: Launch plan}]}}
    created_time: "2027-03-01T09:00:00.000Z"

lists:
  bot:
    trigger: {url: /v1/users/me}
  data_sources:
    trigger:
      method: POST
      url: /v1/search
      json: {filter: {property: object, value: data_source}}
      items: results
      pagination: *pages

events:
  new_page:
    title: New page in a database
    description: A page is added to a database.
    inputs: {data_source: *data_source}
    trigger:
      method: POST
      url: /v1/data_sources/{{ input.data_source }}/query
      # No `created_at`: Notion rounds times down to the minute, so a page from just after the baseline would seem old.
      json: {filter: {timestamp: created_time, created_time: {on_or_after: "{{ poll.last_success_at }}"}}}
      items: results
      pagination: *pages
      sort: created_time
    sample: *page

actions:
  create_page:
    title: Add a page to a database
    inputs:
      data_source: *data_source
      title: {title: Title, required: true, cut_at: 2000}
      text: {title: Text, description: The page's first paragraph., format: multiline, cut_at: 2000}
    request:
      method: POST
      url: /v1/pages
      json:
        parent: {data_source_id: "{{ input.data_source }}"}
        # Whatever the title's column is called, its id is `title`.
        properties: {title: {title: [{text: {content: "{{ input.title }}"}}]}}
        children: [{paragraph: {rich_text: [{text: {content: "{{ input.text }}"}}]}}]
    sample: *page
