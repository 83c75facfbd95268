name: Slack
summary: Messages in a Slack channel.
keywords: [chat]
docs: https://docs.slack.dev/apis/web-api/
checked:
  against: description
  note: Requests and fields were checked against Slack's OpenAPI description of 2021, and the types in its own library.
url: https://slack.com/api
needs_connection: true
failures:
  - {path: error, matches: ^not_in_channel$, message: Invite your Slack app to the channel first.}
  - {path: needed, message: The Slack app's token lacks a scope.}
  - {path: error, message: Slack refused the request.}

sign_in:
  - id: token
    title: Bot token
    help: >-
      Make an app at api.slack.com/apps with the bot scopes chat:write, channels:read and channels:history, install
      it, and invite it to your channels.
    inputs:
      token: {title: Bot token, format: password, required: true, description: It begins with xoxb-.}
    connection: {type: bearer, token: "{{ input.token }}"}
test: {list: identity, label: team}

lists:
  identity:
    trigger: {url: /auth.test, key: user_id}
  channels:
    trigger:
      url: /conversations.list
      query: {exclude_archived: true, limit: 200}
      items: channels
      pagination: {type: cursor, path: response_metadata.next_cursor, param: cursor, read: all}

events:
  new_message:
    title: New message
    description: A person posts in a channel. Bots' messages and replies in threads are left out.
    inputs:
      channel: &channel
        title: Channel
        description: For a private channel, type its id.
        required: true
        example: C0123456789
        choices: {list: channels}
    trigger:
      url: /conversations.history
      query: {channel: "{{ input.channel }}", limit: 100}
      items: messages
      pagination: {type: cursor, path: response_metadata.next_cursor, param: cursor, read: until_known, max_pages: 2}
      key: ts
      created_at: ts
      sort: ts
    only:
      - {field: bot_id, op: is_empty}
      - {field: subtype, op: not_in, value: [channel_join, channel_leave, channel_topic, channel_purpose, channel_name]}
    sample: {type: message, user: U0123456789, text: The release is out., ts: "1803891600.000100"}

actions:
  send_message:
    title: Send a message
    inputs:
      channel: *channel
      text:
        title: Message
        description: What an expression inserts cannot mention anyone.
        format: multiline
        required: true
        escapes: markup
      thread: {title: Thread, description: The ts of a message to reply to., pattern: '^\d+\.\d+$', example: "1803891600.000100"}
    request:
      method: POST
      url: /chat.postMessage
      headers: {Content-Type: application/json; charset=utf-8}
      json: {channel: "{{ input.channel }}", text: "{{ input.text }}", thread_ts: "{{ input.thread }}"}
      # Slack allows a message a second in each channel.
      rate: 1/s
    sample: {ok: true, channel: C0123456789, ts: "1803891600.000100"}
