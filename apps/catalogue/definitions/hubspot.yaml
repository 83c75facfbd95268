name: HubSpot
summary: Contacts and deals in HubSpot's CRM.
keywords: [sales, leads]
icon: hubspot
docs: https://developers.hubspot.com/docs/api-reference
checked:
  against: description
  note: >-
    Requests were checked against HubSpot's OpenAPI descriptions, version 2026-03. They leave out the names of
    properties, which each account defines.
url: https://api.hubapi.com
needs_connection: true

sign_in:
  - id: token
    title: Access token
    help: >-
      In HubSpot's settings, make a private app or a service key with the scope crm.objects.contacts.read, and any
      others that you need for deals and for writing.
    inputs:
      token: {title: Access token, format: password, required: true}
    connection: {type: bearer, token: "{{ input.token }}"}
test: {list: contacts}

shared:
  # Only a search can give the newest first. The plain list would have to be read to its end on every poll.
  search: &search
    method: POST
    items: results
    pagination: {type: cursor, path: paging.next.after, param: after, in: json, read: until_known, max_pages: 3}
    created_at: createdAt
    sort: createdAt
    # HubSpot allows an account five searches a second.
    rate: 4/s
  contacts: &contacts
    filterGroups: []
    properties: [email, firstname, lastname, company, phone, lifecyclestage]
    limit: 100
    after: "0"
  contact: &contact
    id: "10412"
    properties: {email: customer@mail.example, firstname: First, lastname: Last, company: Acme Ltd, lifecyclestage: lead}
    createdAt: "2027-03-01T09:00:00.123Z"
    updatedAt: "2027-03-01T09:00:00.123Z"
  deal: &deal
    id: "20088"
    properties: {dealname: Annual plan, amount: "4900", dealstage: appointmentscheduled, pipeline: default}
    createdAt: "2027-03-01T09:00:00.123Z"

lists:
  contacts:
    trigger: {url: /crm/objects/2026-03/contacts, query: {limit: 1}, items: results}

events:
  new_contact:
    title: New contact
    description: A contact is created.
    trigger:
      <<: *search
      url: /crm/objects/2026-03/contacts/search
      json: {<<: *contacts, sorts: [-createdate]}
    sample: *contact
  new_deal:
    title: New deal
    description: A deal is created.
    trigger:
      <<: *search
      url: /crm/objects/2026-03/0-3/search
      json: {<<: *contacts, properties: [dealname, amount, dealstage, pipeline, closedate], sorts: [-createdate]}
    sample: *deal

actions:
  create_contact:
    title: Create a contact
    description: It fails if a contact has the email address already.
    inputs:
      email: {title: Email address, format: email, required: true}
      firstname: {title: First name}
      lastname: {title: Last name}
      company: {title: Company}
      phone: {title: Phone number}
    request:
      method: POST
      url: /crm/objects/2026-03/contacts
      json:
        associations: []
        properties:
          email: "{{ input.email }}"
          firstname: "{{ input.firstname }}"
          lastname: "{{ input.lastname }}"
          company: "{{ input.company }}"
          phone: "{{ input.phone }}"
    sample: *contact
  update_contact:
    title: Update a contact
    inputs:
      email: {title: The contact's email address, format: email, required: true}
      properties: {title: Properties, description: By their internal names., type: object, required: true, example: {lifecyclestage: customer}}
    request:
      method: PATCH
      url: /crm/objects/2026-03/contacts/{{ input.email }}
      query: {idProperty: email}
      json: {properties: "{{ input.properties }}"}
    sample: *contact
