name: Discord
summary: Messages to a Discord channel.
keywords: [chat]
icon: discord
docs: https://discord.com/developers/docs/resources/webhook
checked: {against: description, note: Requests and fields were checked against Discord's OpenAPI description.}
needs_connection: true

sign_in:
  - id: webhook
    title: Webhook
    help: In the channel's settings, open Integrations, make a webhook and copy its URL. A connection is one channel.
    inputs:
      url:
        title: Webhook URL
        format: password
        required: true
        pattern: '^https?://[^/]+/api(/v\d+)?/webhooks/\d+/[\w-]+$'
        example: https://discord.com/api/webhooks/123/token
    connection: {type: url, base_url: "{{ input.url }}"}
test: {list: webhook, label: name}

lists:
  webhook:
    trigger: {url: ""}

actions:
  send_message:
    title: Send a message
    description: Mentions in it, such as @everyone, notify nobody.
    inputs:
      text: {title: Message, format: multiline, required: true, cut_at: 2000}
      username: {title: Sender's name, description: "By default, the webhook's.", pattern: ., cut_at: 80}
      thread: {title: Thread id, pattern: '^\d+$', example: "1345678901234567890"}
    request:
      method: POST
      url: ""
      # Without `wait`, Discord answers before it has saved the message.
      query: {wait: true, thread_id: "{{ input.thread }}"}
      json: {content: "{{ input.text }}", username: "{{ input.username }}", allowed_mentions: {parse: []}}
    sample: {id: "1345678901234567891", channel_id: "1345678901234567000", content: The release is out.}
