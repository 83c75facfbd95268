name: Telegram
summary: Messages to and from a Telegram bot.
keywords: [chat]
icon: telegram
docs: https://core.telegram.org/bots/api
checked:
  against: code
  note: >-
    Telegram publishes no schema. The parameters, and how updates are handed out and dropped, were read in the source
    of its Bot API server, version 10.0. The limits on length and rate rest on prose docs.
needs_connection: true

sign_in:
  - id: bot
    title: Bot token
    help: Send /newbot to @BotFather in Telegram. Then write to your bot, so that its chat can be chosen.
    inputs:
      token: {title: Bot token, format: password, required: true, pattern: '^\d+:[\w-]{16,}$', example: "123456:ABC-…"}
    connection: {type: url, base_url: "https://api.telegram.org/bot{{ input.token }}"}
test: {list: bot, label: username}

lists:
  bot:
    trigger: {url: /getMe, items: result}
  chats:
    trigger: {url: /getUpdates, items: result, key: update_id}

events:
  new_message:
    title: New message
    description: >-
      The bot gets a message. Telegram hands each out once, up to 100 to a poll, and keeps it for a day. So give the bot
      one automation with this event, and no webhook.
    trigger:
      url: /getUpdates
      # Telegram drops what is before `offset`, so that moves only once the messages before it are stored.
      query: {offset: "{{ poll.checkpoint ? poll.checkpoint : 0 }}"}
      checkpoint: result[-1].update_id
      items: result
      key: update_id
      created_at: message.date
    only: [{field: message, op: is_not_empty}]
    every: 5m
    sample:
      update_id: 804112
      message:
        message_id: 51
        text: Where is my order?
        from: {id: 70012345, username: customer}
        chat: {id: 70012345, type: private}
        date: 1803891600

actions:
  send_message:
    title: Send a message
    description: It is sent as plain text.
    inputs:
      chat:
        title: Chat
        description: One that has written to the bot in the last day, a chat's id, or a channel's @name.
        required: true
        choices: {list: chats, value: message.chat.id, label: [message.chat.title, message.chat.first_name]}
      text: {title: Message, format: multiline, required: true, cut_at: 4096}
      silent: {title: Send it without a sound, type: boolean}
    request:
      method: POST
      url: /sendMessage
      json: {chat_id: "{{ input.chat }}", text: "{{ input.text }}", disable_notification: "{{ input.silent }}"}
      # Telegram allows a message a second in each chat.
      rate: 1/s
    sample: {ok: true, result: {message_id: 52, chat: {id: 70012345}, date: 1803891660}}
