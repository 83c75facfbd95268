"""The storage that POLLWRIGHT_FILES_URL names, as an entry of Django's STORAGES."""

from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

# Beyond this, a file that is read from a bucket waits on disk.
_BYTES_IN_MEMORY = 2**20
_S3_OPTIONS = {"endpoint": "endpoint_url", "region": "region_name"}


def storage_for(text: str) -> dict[str, Any]:
    """For a folder, or `s3://key:secret@bucket/prefix?endpoint=…&region=…`. Raises ValueError."""
    if Path(text).is_absolute():
        return {"BACKEND": "apps.runs.file_storage.DurableFileSystemStorage", "OPTIONS": {"location": text}}
    url = urlsplit(text)
    query = dict(parse_qsl(url.query))
    if url.scheme != "s3" or not url.hostname or url.port or query.keys() - _S3_OPTIONS.keys():
        raise ValueError("Neither a folder nor a bucket.")
    # boto3 is slow to import, and most servers never need it.
    from boto3.s3.transfer import TransferConfig

    options: dict[str, Any] = {
        "bucket_name": url.hostname,
        "location": url.path.strip("/"),
        "max_memory_size": _BYTES_IN_MEMORY,
    }
    # With threads, it would hold ten parts of a file in memory at once.
    options["transfer_config"] = TransferConfig(use_threads=False)
    options |= {_S3_OPTIONS[name]: value for name, value in query.items()}
    if url.username:
        options |= {"access_key": unquote(url.username), "secret_key": unquote(url.password or "")}
    return {"BACKEND": "storages.backends.s3.S3Storage", "OPTIONS": options}
