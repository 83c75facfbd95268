name: Microsoft Teams
summary: Messages to a Teams channel or chat.
keywords: [chat, workflows]
docs: https://learn.microsoft.com/connectors/teams/#microsoft-teams-webhook
checked:
  against: code
  note: >-
    The card was validated with Microsoft's Adaptive Cards library, which shows its text as it is. The message around
    the card, and the limit on its size, rest on prose docs.
needs_connection: true

sign_in:
  - id: webhook
    title: Workflow webhook
    help: >-
      In the channel's menu, open Workflows, choose "Send webhook alerts to a channel", and copy its URL. It cannot be
      tested without posting.
    inputs:
      url: {title: Webhook URL, format: password, required: true, pattern: "^https?://", example: "https://acme.environment.api.powerplatform.com/powerautomate/workflows/1"}
    connection: {type: url, base_url: "{{ input.url }}"}

actions:
  send_message:
    title: Send a message
    description: >-
      It is sent as plain text on a card. Teams answers once the workflow has started, so a workflow that fails later
      shows only in its own history.
    inputs:
      # Teams posts no message of over 28 KB, counted in UTF-16, but the webhook accepts one.
      text: {title: Message, format: multiline, required: true, cut_at: 12000, cut_unit: bytes}
    request:
      method: POST
      url: ""
      json:
        type: message
        attachments:
          - contentType: application/vnd.microsoft.card.adaptive
            content:
              type: AdaptiveCard
              version: "1.4"
              # A TextBlock would read the text as Markdown.
              body: [{type: RichTextBlock, inlines: [{type: TextRun, text: "{{ input.text }}"}]}]
