name: Website
summary: Whether a site is up.
keywords: [uptime, monitoring, down]
checked: {against: program, note: Its event is tested by stopping and starting a real web server.}

events:
  down_or_up:
    title: Goes down or comes back
    description: A URL stops answering with success, three tries in a row, or answers again.
    inputs:
      url: {title: URL to watch, format: uri, required: true, example: "https://shop.example.com/healthz"}
    trigger: {url: "{{ input.url }}", format: text, fires_on: status_changed, timeout: 10s, retries: 2}
    every: 5m
    sample: {up: false, status: 503, error: "shop.example.com answered 503, which is not one of the success codes."}
