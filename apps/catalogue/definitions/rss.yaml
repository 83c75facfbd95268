name: RSS
summary: Entries of any RSS, Atom or JSON feed.
keywords: [blog, news, podcast]
icon: rss
checked: {against: program, note: Its event is tested against the RSS and Atom feeds of a running Gitea.}

events:
  new_entry:
    title: New entry
    description: A feed gains an entry.
    inputs:
      url: {title: URL of the feed, format: uri, required: true, example: "https://blog.example.com/feed.xml"}
    trigger: {url: "{{ input.url }}", format: feed, sort: published}
    sample:
      id: https://blog.example.com/posts/spring-release
      title: The spring release
      link: https://blog.example.com/posts/spring-release
      summary: What is new, and how to upgrade.
      author: Editor
      published: "2027-03-01T09:00:00Z"
