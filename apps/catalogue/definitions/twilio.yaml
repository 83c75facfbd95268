name: Twilio
summary: Text messages to and from your Twilio numbers.
keywords: [sms, phone]
docs: https://www.twilio.com/docs/messaging/api/message-resource
checked: {against: description, note: Requests and fields were checked against Twilio's OpenAPI description.}
needs_connection: true

sign_in:
  - id: token
    title: Auth token
    help: Both are on the first page of Twilio's console.
    inputs:
      account: {title: Account SID, required: true, pattern: "^AC[0-9a-fA-F]{32}$", example: AC…}
      token: {title: Auth token, format: password, required: true}
    connection:
      type: basic
      username: "{{ input.account }}"
      password: "{{ input.token }}"
      base_url: https://api.twilio.com/2010-04-01/Accounts/{{ input.account }}
test: {list: numbers}

shared:
  number: &number
    title: Your number
    required: true
    example: "+15555550100"
    choices: {list: numbers, value: phone_number, label: friendly_name}
  message: &message
    sid: SM0123456789abcdef0123456789abcdef
    from: "+15555550123"
    to: "+15555550100"
    body: Where is my order?
    direction: inbound
    status: received
    date_created: Mon, 01 Mar 2027 09:00:00 +0000

lists:
  numbers:
    trigger: {url: /IncomingPhoneNumbers.json, query: {PageSize: 500}, items: incoming_phone_numbers, key: sid}

events:
  new_message:
    title: New text message
    description: One of your numbers receives a message.
    inputs: {number: *number}
    trigger:
      url: /Messages.json
      query: {To: "{{ input.number }}", PageSize: 100}
      items: messages
      pagination: {type: next_url, path: next_page_uri, read: until_known, max_pages: 3}
      key: sid
      created_at: date_created
      sort: date_created
    only: [{field: direction, op: equals, value: inbound}]
    sample: *message

actions:
  send_message:
    title: Send a text message
    description: It succeeds once Twilio has queued the message. Whether a carrier delivers it shows in Twilio's log.
    inputs:
      from: *number
      to: {title: To, description: With a + and the country's code., required: true, example: "+15555550123"}
      text: {title: Message, format: multiline, required: true, cut_at: 1600}
    request:
      method: POST
      url: /Messages.json
      form: {From: "{{ input.from }}", To: "{{ input.to }}", Body: "{{ input.text }}"}
    sample: {<<: *message, from: "+15555550100", to: "+15555550123", direction: outbound-api, status: queued}
