"""Sending an email to all of its recipients or to none.

If a mail server refuses only some of them, smtplib sends to the rest, and Django reports success.
"""

import smtplib
from collections.abc import Sequence

from django.core.mail import EmailMessage, get_connection
from django.core.mail.backends.smtp import EmailBackend


class _Smtp(smtplib.SMTP):
    def rcpt(self, recip: str, options: Sequence[str] = ()) -> tuple[int, bytes]:
        code, reply = super().rcpt(recip, options)
        if code not in (250, 251):
            raise smtplib.SMTPRecipientsRefused({recip: (code, reply)})
        return code, reply


class _SmtpOverTls(_Smtp, smtplib.SMTP_SSL):
    pass


class _Backend(EmailBackend):
    @property
    def connection_class(self) -> type[smtplib.SMTP]:
        return _SmtpOverTls if self.use_ssl else _Smtp


def send_to_all(message: EmailMessage) -> None:
    """Raises OSError, which is SMTPRecipientsRefused for the first recipient that the server refuses."""
    backend = get_connection()
    if isinstance(backend, EmailBackend):
        backend = _Backend()
    backend.send_messages([message])
