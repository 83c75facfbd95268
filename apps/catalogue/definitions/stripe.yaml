name: Stripe
summary: Payments, invoices, subscriptions and customers.
keywords: [billing, checkout]
icon: stripe
docs: https://docs.stripe.com/api
checked:
  against: description
  note: >-
    Requests and fields were validated against a third party's copy of Stripe's OpenAPI description. The parameters
    and the types of event are also in Stripe's own Python library.
url: https://api.stripe.com
needs_connection: true

sign_in:
  - id: key
    title: API key
    help: In Stripe's dashboard, make a restricted key that can read events, and what those events are about.
    inputs:
      key: {title: API key, format: password, required: true}
    connection: {type: bearer, token: "{{ input.key }}"}
test: {list: events}

shared:
  events: &events
    url: /v1/events
    items: data
    pagination: {type: cursor, path: "data[-1].id", param: starting_after, has_more: has_more, read: until_known, max_pages: 3}
    created_at: created
    sort: created
  event: &event {id: evt_3Qx7, created: 1803891600, livemode: true}
  customer: &customer {id: cus_R4k2, name: Acme Ltd, email: billing@acme.example}

lists:
  events:
    trigger: {url: /v1/events, query: {limit: 1}, items: data}

events:
  payment_succeeded:
    title: Payment succeeded
    description: A payment goes through. Its amount is in the currency's smallest unit.
    trigger: {<<: *events, query: {type: payment_intent.succeeded, limit: 100}}
    sample:
      <<: *event
      type: payment_intent.succeeded
      data: {object: {id: pi_3Qx7, amount: 4900, currency: usd, customer: cus_R4k2, description: Order 1042}}
  invoice_paid:
    title: Invoice paid
    description: An invoice is paid, or is marked as paid.
    trigger: {<<: *events, query: {type: invoice.paid, limit: 100}}
    sample:
      <<: *event
      type: invoice.paid
      data: &invoice
        object:
          id: in_1Qx7
          number: A1B2-0007
          amount_due: 4900
          currency: usd
          customer_email: billing@acme.example
          hosted_invoice_url: https://invoice.stripe.com/i/acct_1/live_7
  invoice_payment_failed:
    title: Invoice payment failed
    description: An attempt to pay an invoice fails.
    trigger: {<<: *events, query: {type: invoice.payment_failed, limit: 100}}
    sample: {<<: *event, type: invoice.payment_failed, data: *invoice}
  new_customer:
    title: New customer
    description: A customer is created.
    trigger: {<<: *events, query: {type: customer.created, limit: 100}}
    sample: {<<: *event, type: customer.created, data: {object: *customer}}
  subscription_ended:
    title: Subscription ended
    description: A subscription is cancelled at once, or reaches the end that was set for it.
    trigger: {<<: *events, query: {type: customer.subscription.deleted, limit: 100}}
    sample:
      <<: *event
      type: customer.subscription.deleted
      data: {object: {id: sub_1Qx7, customer: cus_R4k2, status: canceled}}
  new_event:
    title: Any other event
    description: An event of a type that you name. Stripe keeps events for 30 days.
    inputs:
      type: {title: Type of event, description: A * matches a group., required: true, pattern: '^[\w.*]+$', example: charge.refunded}
    trigger: {<<: *events, query: {type: "{{ input.type }}", limit: 100}}
    sample: {<<: *event, type: charge.refunded, data: {object: {id: ch_3Qx7}}}

actions:
  create_customer:
    title: Create a customer
    inputs:
      email: {title: Email address, format: email, required: true}
      name: {title: Name}
      description: {title: Description}
    request:
      method: POST
      url: /v1/customers
      form: {email: "{{ input.email }}", name: "{{ input.name }}", description: "{{ input.description }}"}
    sample: *customer
