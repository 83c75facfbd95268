name: Google Sheets
summary: Rows of a spreadsheet.
keywords: [table]
icon: googlesheets
docs: https://developers.google.com/workspace/sheets/api/reference/rest
checked:
  against: description
  note: >-
    Requests and fields were compared, by reading, with Google's discovery document for the API.
url: https://sheets.googleapis.com
needs_connection: true

shared:
  oauth: &oauth
    type: oauth2
    token_url: https://oauth2.googleapis.com/token
    scope: https://www.googleapis.com/auth/spreadsheets
  spreadsheet: &spreadsheet
    title: Spreadsheet
    description: Paste its URL.
    required: true
    pattern: '^(https://docs\.google\.com/spreadsheets/(u/\d+/)?d/)?[\w-]{25,}([/?#].*)?$'
    example: https://docs.google.com/spreadsheets/d/1A2b3C4d5E6f7G8h9I0jK1l2M3n4O5p6Q/edit
  sheet: &sheet
    title: Sheet
    required: true
    example: Sheet1
    choices: {list: sheets, value: properties.title, label: properties.title}
  rows: &rows
    # Without quotes, a sheet named Q1 would be read as the cell Q1.
    url: >-
      /v4/spreadsheets/{{ $match(input.spreadsheet, /[\w-]{25,}/)[0].match }}/values/'{{
      $replace(input.sheet, "'", "''") }}'
    items: values
    shape: rows
  row: &row {Name: Acme Ltd, Email: billing@acme.example, _row: 2}

sign_in:
  - id: service_account
    title: Service account
    help: >-
      In the Google Cloud console, enable the Sheets API, make a service account and download a JSON key for it. Then
      share your spreadsheets with its email address.
    inputs:
      key: {title: JSON key, description: The contents of the file., type: object, format: password, required: true}
    connection: {<<: *oauth, client_id: "{{ input.key.client_email }}", private_key: "{{ input.key.private_key }}"}
  - id: oauth
    title: Your own OAuth client
    help: In the Google Cloud console, enable the Sheets API and make an OAuth client for a web application.
    inputs:
      client_id: {title: Client ID, required: true}
      client_secret: {title: Client secret, format: password, required: true}
    connection:
      <<: *oauth
      client_id: "{{ input.client_id }}"
      client_secret: "{{ input.client_secret }}"
      # Google gives a refresh token only when asked in this way.
      authorize_url: https://accounts.google.com/o/oauth2/v2/auth?access_type=offline&prompt=consent

lists:
  sheets:
    inputs: {spreadsheet: *spreadsheet}
    trigger:
      url: /v4/spreadsheets/{{ $match(input.spreadsheet, /[\w-]{25,}/)[0].match }}
      query: {fields: sheets.properties}
      items: sheets
      key: properties.title

events:
  new_row:
    title: New row
    description: A row is added, at the end or between others. The first row names the fields.
    inputs: {spreadsheet: *spreadsheet, sheet: *sheet}
    trigger: *rows
    sample: *row
  new_or_changed_row:
    title: New or changed row
    description: A row is added, or one of its cells is edited. The first row names the fields.
    inputs: {spreadsheet: *spreadsheet, sheet: *sheet}
    trigger: {<<: *rows, fires_on: [created, updated]}
    sample: *row

actions:
  add_row:
    title: Add a row
    description: Each value is stored as it is, so text that begins with = is no formula.
    inputs:
      spreadsheet: *spreadsheet
      sheet: *sheet
      values: {title: Cells, description: From the first column on., type: array, required: true}
    request:
      method: POST
      url: >-
        /v4/spreadsheets/{{ $match(input.spreadsheet, /[\w-]{25,}/)[0].match }}/values/'{{
        $replace(input.sheet, "'", "''") }}':append
      query: {valueInputOption: RAW, insertDataOption: INSERT_ROWS}
      json: {values: ["{{ input.values }}"]}
      # Google allows each user 60 writes a minute.
      rate: 1/s
    sample: {updates: {updatedRange: "Sheet1!A7:B7", updatedRows: 1}}
