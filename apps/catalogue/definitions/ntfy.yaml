name: ntfy
summary: Push notifications to a phone or a desktop, through ntfy.sh or your own server.
keywords: [push, notification, alert]
icon: ntfy
docs: https://docs.ntfy.sh/publish/
checked: {against: program, note: Every event and action is tested against a running ntfy.}
url: https://ntfy.sh

shared:
  server: &server {title: Server URL, format: uri, required: true, default: "https://ntfy.sh"}
  topic: &topic
    title: Topic
    description: On a server with no log-in, anyone who knows the name can read it.
    required: true
    pattern: '^[-\w]{1,64}$'
    example: shop-alerts
  message: &message
    id: hwQ2YpKdmg
    time: 1803891600
    topic: shop-alerts
    title: Backup finished
    message: All 14 databases are saved.

sign_in:
  - id: open
    title: No log-in
    inputs: {server: *server}
    connection: {type: url, base_url: "{{ input.server }}"}
  - id: token
    title: Access token
    help: Make one under Account in ntfy's web app, or with the command ntfy token add.
    inputs:
      server: *server
      token: {title: Access token, format: password, required: true}
    connection: {type: bearer, token: "{{ input.token }}", base_url: "{{ input.server }}"}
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
test: {list: account}

lists:
  account:
    trigger: {url: /v1/account}

events:
  new_message:
    title: New message
    description: A message is published to a topic. ntfy keeps messages for 12 hours by default, so poll more often.
    inputs: {topic: *topic}
    trigger:
      url: /{{ input.topic }}/json
      query: {poll: 1}
      format: ndjson
      created_at: time
    only: [{field: event, op: equals, value: message}]
    sample: *message

actions:
  send_notification:
    title: Send a notification
    inputs:
      topic: *topic
      title: {title: Title}
      message: {title: Message, format: multiline, required: true, cut_at: 4000, cut_unit: bytes}
      click: {title: Link, description: Opens when the notification is tapped., format: uri}
      priority: {title: Priority, description: "From 1, the lowest, to 5.", type: integer, enum: [1, 2, 3, 4, 5]}
      tags: {title: Tags, description: "Some, such as warning, show as emoji.", type: array, items: string}
    request:
      method: POST
      url: /
      json:
        topic: "{{ input.topic }}"
        title: "{{ input.title }}"
        message: "{{ input.message }}"
        click: "{{ input.click }}"
        priority: "{{ input.priority }}"
        tags: "{{ input.tags }}"
    sample: *message
