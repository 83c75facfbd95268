name: Shopify
summary: Orders, customers and products of a shop.
keywords: [store, commerce]
icon: shopify
docs: https://shopify.dev/docs/api/admin-graphql
checked:
  against: description
  note: Every query and its variables were validated against Shopify's GraphQL schema for the Admin API, version 2026-10.
needs_connection: true
defaults: {method: POST, url: /admin/api/2026-10/graphql.json}
failures:
  - {path: "errors[0].message", message: Shopify refused the request.}

shared:
  shop: &shop {title: Shop, required: true, pattern: '^[\w-]+\.myshopify\.com$', example: acme.myshopify.com}
  # Each query calls its list `records`.
  newest: &newest
    items: data.records.nodes
    pagination:
      type: cursor
      path: data.records.pageInfo.endCursor
      has_more: data.records.pageInfo.hasNextPage
      param: variables.after
      in: json
      read: until_known
      max_pages: 3
    created_at: createdAt
    sort: createdAt

sign_in:
  - id: client
    title: Client ID and secret
    help: >-
      In Shopify's Dev Dashboard, make an app with the scopes that you need, such as read_orders, and install it in
      your shop. Its tokens last a day, and are renewed for you.
    inputs:
      shop: *shop
      client_id: {title: Client ID, required: true}
      client_secret: {title: Client secret, format: password, required: true}
    connection:
      type: oauth2
      client_id: "{{ input.client_id }}"
      client_secret: "{{ input.client_secret }}"
      token_url: https://{{ input.shop }}/admin/oauth/access_token
      token_header: X-Shopify-Access-Token
      token_prefix: ""
      base_url: https://{{ input.shop }}
  - id: token
    title: Access token
    help: For an older custom app, made in the shop's admin, whose token does not expire.
    inputs:
      shop: *shop
      token: {title: Admin API access token, format: password, required: true}
    connection: {type: header, key: X-Shopify-Access-Token, value: "{{ input.token }}", base_url: "https://{{ input.shop }}"}
test: {list: shop, label: name}

lists:
  shop:
    trigger: {json: {query: "query { shop { id name } }"}, items: data.shop}

events:
  new_order:
    title: New order
    description: An order is placed. It needs the scope read_orders.
    trigger:
      <<: *newest
      json:
        query: |
          query ($after: String) {
            records: orders(first: 50, after: $after, sortKey: CREATED_AT, reverse: true) {
              nodes {
                id name note tags createdAt displayFinancialStatus displayFulfillmentStatus
                totalPriceSet { shopMoney { amount currencyCode } }
              }
              pageInfo { hasNextPage endCursor }
            }
          }
    sample:
      id: gid://shopify/Order/1042
      name: "#1042"
      note: Leave it at the door.
      displayFinancialStatus: PAID
      totalPriceSet: {shopMoney: {amount: "49.0", currencyCode: USD}}
      createdAt: "2027-03-01T09:00:00Z"
  new_customer:
    title: New customer
    description: A customer is added. It needs the scope read_customers, and access to protected customer data.
    trigger:
      <<: *newest
      json:
        query: |
          query ($after: String) {
            records: customers(first: 50, after: $after, sortKey: CREATED_AT, reverse: true) {
              nodes { id displayName tags createdAt defaultEmailAddress { emailAddress } }
              pageInfo { hasNextPage endCursor }
            }
          }
    sample:
      id: gid://shopify/Customer/731
      displayName: Customer
      defaultEmailAddress: {emailAddress: customer@mail.example}
      createdAt: "2027-03-01T09:00:00Z"
  new_product:
    title: New product
    description: A product is added. It needs the scope read_products.
    trigger:
      <<: *newest
      json:
        query: |
          query ($after: String) {
            records: products(first: 50, after: $after, sortKey: CREATED_AT, reverse: true) {
              nodes { id title handle status vendor tags createdAt }
              pageInfo { hasNextPage endCursor }
            }
          }
    sample: {id: "gid://shopify/Product/88", title: Enamel mug, handle: enamel-mug, status: ACTIVE, createdAt: "2027-03-01T09:00:00Z"}

actions:
  add_tags:
    title: Add tags
    description: Tags an order, a customer or a product. It needs the scope to write that.
    inputs:
      id: {title: Id, required: true, pattern: "^gid://shopify/", example: "gid://shopify/Order/1042"}
      tags: {title: Tags, type: array, items: string, required: true}
    request:
      json:
        query: |
          mutation ($id: ID!, $tags: [String!]!) { tagsAdd(id: $id, tags: $tags) { node { id } userErrors { message } } }
        variables: {id: "{{ input.id }}", tags: "{{ input.tags }}"}
    failures: [{path: "data.tagsAdd.userErrors[0].message", message: Shopify did not add the tags.}]
    sample: {data: {tagsAdd: {node: {id: "gid://shopify/Order/1042"}}}}
