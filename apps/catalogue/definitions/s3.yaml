name: S3
summary: Files in a bucket on Amazon S3, MinIO or another service with its API.
keywords: [aws, storage, objects, r2]
docs: https://docs.aws.amazon.com/AmazonS3/latest/API/
checked: {against: program, note: "Every event and action is tested against a running MinIO, and none against Amazon."}
needs_connection: true

shared:
  keys: &keys
    bucket: {title: Bucket, required: true, pattern: '^[\w.-]+$', example: acme-invoices}
    region: {title: Region, required: true, pattern: '^[\w-]+$', default: us-east-1}
    access_key_id: {title: Access key ID, required: true}
    secret_access_key: {title: Secret access key, format: password, required: true}
  signature: &signature
    type: aws_sigv4
    service: s3
    region: "{{ input.region }}"
    access_key_id: "{{ input.access_key_id }}"
    secret_access_key: "{{ input.secret_access_key }}"
  prefix: &prefix {title: Folder, description: Only files whose keys begin with this., example: invoices/}
  key: &key {title: Key, description: The file's path in the bucket., required: true, example: invoices/1042.json}
  files: &files
    url: ""
    query: {list-type: 2, prefix: "{{ input.prefix }}"}
    format: xml
    items: ListBucketResult.Contents
    pagination: {type: cursor, path: ListBucketResult.NextContinuationToken, param: continuation-token, read: all}
    sort: LastModified
  # A console makes a folder by storing an empty file whose key ends in a slash.
  no_folders: &no_folders [{field: Key, op: matches, value: "[^/]$"}]
  file: &file {Key: invoices/1042.pdf, Size: "48213", ETag: '"9b2cf535f27731c974343645a3985328"', LastModified: "2027-03-01T09:00:00.000Z"}

sign_in:
  - id: aws
    title: Amazon S3
    help: A connection is one bucket. Its key needs s3:ListBucket, and s3:GetObject and s3:PutObject for the actions.
    inputs: *keys
    connection: {<<: *signature, base_url: "https://s3.{{ input.region }}.amazonaws.com/{{ input.bucket }}"}
  - id: other
    title: Another service
    help: A connection is one bucket.
    inputs:
      <<: *keys
      endpoint: {title: Endpoint URL, format: uri, required: true, example: "https://minio.example.com"}
    connection: {<<: *signature, base_url: '{{ $replace(input.endpoint, /\/+$/, "") }}/{{ input.bucket }}'}
test: {list: bucket, label: Name}

lists:
  bucket:
    trigger: {url: "", query: {list-type: 2, max-keys: 1}, format: xml, items: ListBucketResult, key: Name}

events:
  new_file:
    title: New file
    description: A file is stored under a new key. Every poll lists the whole folder, 1,000 files to a request.
    inputs: {prefix: *prefix}
    trigger: {<<: *files, key: Key}
    only: *no_folders
    sample: *file
  new_or_changed_file:
    title: New or changed file
    description: A file is stored, or is replaced with other contents.
    inputs: {prefix: *prefix}
    trigger: {<<: *files, key: Key, fires_on: [created, updated], watch: ETag}
    only: *no_folders
    sample: *file

actions:
  upload_file:
    title: Upload a file
    description: It replaces any file that has the key.
    inputs:
      key: *key
      content: {title: Contents, description: "Text, JSON, or a file from an earlier step.", type: null, format: multiline, required: true}
      content_type: {title: Content type, pattern: /, example: text/csv}
    request:
      method: PUT
      url: /{{ $urlPath(input.key) }}
      headers: {Content-Type: "{{ input.content_type }}"}
      body: "{{ input.content }}"
  download_file:
    title: Download a file
    description: Its output is the file, for a later step to send or attach.
    inputs: {key: *key}
    request: {url: "/{{ $urlPath(input.key) }}", format: binary}
    sample: {name: 1042.pdf, content_type: application/pdf, size: 48213}
