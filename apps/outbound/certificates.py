"""A connection's own TLS settings: its client certificate, and the private authority that it trusts."""

from dataclasses import dataclass
from typing import Any

from curl_cffi import CurlOpt, ffi


@dataclass(frozen=True, slots=True, repr=False)
class Certificates:
    """PEM texts, any of which may be None. `owner_id` is the id of the connection that they belong to."""

    owner_id: str
    client_certificate: str | None
    client_key: str | None
    ca_certificate: str | None

    def options(self) -> dict[CurlOpt, Any]:
        options: dict[CurlOpt, Any] = {}
        if self.client_certificate:
            options |= {
                CurlOpt.SSLCERT_BLOB: self._owned(self.client_certificate),
                CurlOpt.SSLKEY_BLOB: self.client_key,
            }
        if self.ca_certificate:
            options |= {
                CurlOpt.CAINFO_BLOB: self._owned(self.ca_certificate),
                CurlOpt.CAINFO: ffi.NULL,
                CurlOpt.CAPATH: ffi.NULL,
            }
        return options

    def _owned(self, pem: str) -> str:
        # libcurl gives a kept connection only to a request whose certificates are the same, byte for byte. Text before
        # a PEM block is a comment, so with this line no two owners share one, even if they hold the same certificate.
        return f"{self.owner_id}\n{pem}"
