github-issues-to-slack:
  title: Post new GitHub issues in Slack
  trigger: {app: github, event: new_issue}
  step:
    app: slack
    action: send_message
    with: {text: "New issue from {{ trigger.user.login }}: {{ trigger.title }}\n{{ trigger.html_url }}"}

github-releases-to-discord:
  title: Announce GitHub releases in Discord
  trigger: {app: github, event: new_release}
  step:
    app: discord
    action: send_message
    with: {text: "{{ trigger.tag_name }} is out.\n{{ trigger.html_url }}"}

gitea-issues-to-ntfy:
  title: Get a notification for each new Gitea issue
  trigger: {app: gitea, event: new_issue}
  step:
    app: ntfy
    action: send_notification
    with:
      title: New issue in {{ trigger.repository.full_name }}
      message: "{{ trigger.title }}"
      click: "{{ trigger.html_url }}"

gitlab-pipelines-to-teams:
  title: Report failed GitLab pipelines in Teams
  trigger: {app: gitlab, event: pipeline_failed}
  step:
    app: microsoft_teams
    action: send_message
    with: {text: "A pipeline failed on {{ trigger.ref }}: {{ trigger.web_url }}"}

jira-issues-to-slack:
  title: Post new Jira issues in Slack
  trigger: {app: jira, event: new_issue}
  step:
    app: slack
    action: send_message
    with: {text: "{{ trigger.key }}: {{ trigger.fields.summary }}"}

github-issues-to-linear:
  title: Copy new GitHub issues to Linear
  trigger: {app: github, event: new_issue}
  step:
    app: linear
    action: create_issue
    with: {title: "{{ trigger.title }}", description: "{{ trigger.body }}\n\n{{ trigger.html_url }}"}

linear-issues-to-notion:
  title: Log completed Linear issues in Notion
  trigger: {app: linear, event: issue_completed}
  step:
    app: notion
    action: create_page
    with: {title: "{{ trigger.identifier }}: {{ trigger.title }}", text: "{{ trigger.url }}"}

stripe-failures-to-slack:
  title: Post failed Stripe invoice payments in Slack
  trigger: {app: stripe, event: invoice_payment_failed}
  step:
    app: slack
    action: send_message
    with:
      text: "Invoice {{ trigger.data.object.number }} to {{ trigger.data.object.customer_email }} could not be paid."

shopify-orders-to-sheets:
  title: Add Shopify orders to a Google Sheet
  trigger: {app: shopify, event: new_order}
  step:
    app: google_sheets
    action: add_row
    with:
      values:
        - "{{ trigger.name }}"
        - "{{ trigger.createdAt }}"
        - "{{ $number(trigger.totalPriceSet.shopMoney.amount) }}"
        - "{{ trigger.totalPriceSet.shopMoney.currencyCode }}"

hubspot-contacts-to-airtable:
  title: Add new HubSpot contacts to Airtable
  trigger: {app: hubspot, event: new_contact}
  step:
    app: airtable
    action: create_record
    with:
      fields:
        Name: "{{ trigger.properties.firstname }} {{ trigger.properties.lastname }}"
        Email: "{{ trigger.properties.email }}"

prometheus-alerts-to-telegram:
  title: Send Prometheus alerts to Telegram
  trigger: {app: prometheus, event: alert_firing}
  step:
    app: telegram
    action: send_message
    with: {text: "{{ trigger.labels.alertname }} is firing. {{ trigger.annotations.summary }}"}

s3-files-to-slack:
  title: Post in Slack when a file arrives in S3
  trigger: {app: s3, event: new_file}
  step:
    app: slack
    action: send_message
    with: {text: "New file: {{ trigger.Key }}"}

feed-to-discord:
  title: Share a feed's new entries in Discord
  trigger: {app: rss, event: new_entry}
  step:
    app: discord
    action: send_message
    with: {text: "{{ trigger.title }}\n{{ trigger.link }}"}

feed-digest-to-slack:
  title: Post a digest of a feed in Slack at 8 each morning
  trigger: {app: rss, event: new_entry}
  step:
    app: slack
    action: send_message
    with: {text: '{{ $join(trigger.(title & "\n" & link), "\n\n") }}'}
  more: {schedule: {every: hourly}, batch: {cron: "0 8 * * *"}}

site-down-to-twilio:
  title: Get a text message when a site goes down or comes back
  trigger: {app: website, event: down_or_up}
  step:
    app: twilio
    action: send_message
    with: {text: "The site is {{ trigger.up ? 'up again' : 'down' }}. {{ trigger.error }}"}
