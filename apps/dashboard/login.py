"""The adapters through which django-allauth asks this site for a decision."""

import logging
from contextlib import suppress
from smtplib import SMTPRecipientsRefused
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.forms import ResetPasswordForm
from allauth.core import ratelimit
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.mfa.adapter import DefaultMFAAdapter
from django.conf import settings
from django.contrib import messages
from django.core import mail
from django.http import HttpRequest
from django.shortcuts import render

from apps.account_services import invitations, signup
from apps.accounts.models import Invitation, User
from apps.credentials.keyring import cipher

logger = logging.getLogger(__name__)

# The session's keys for the tokens of the links that this browser has opened.
INVITATION = "invitation"
SETUP = "setup"


def opened_invitation(request: HttpRequest) -> Invitation | None:
    """The invitation whose link this browser has opened."""
    token = request.session.get(INVITATION)
    return invitations.find(token) if token else None


def setup_token(request: HttpRequest) -> str:
    return request.session.get(SETUP, "")


class EmailNotSent(ImmediateHttpResponse):
    """Ends a request with a page that says so, before allauth tells the person to check their email."""

    def __init__(self, request: HttpRequest, email: str, error: OSError) -> None:
        context = {"email": email, "was_refused": isinstance(error, SMTPRecipientsRefused)}
        super().__init__(render(request, "account/email_not_sent.html", context))


class AccountAdapter(DefaultAccountAdapter):
    """The site's rules for signing up, confirming an email address and sending email."""

    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return signup.is_open(setup_token(request)) or opened_invitation(request) is not None

    def is_email_verified(self, request: HttpRequest, email: str) -> bool:
        # The setup link vouches for it. A mistyped one would otherwise leave the server an owner who cannot log in.
        return signup.is_setup_token(setup_token(request)) and opened_invitation(request) is None

    def add_message(self, request: HttpRequest, level: int, message_template: str = "", *args: Any, **kw: Any) -> None:
        if not message_template.endswith("/logged_in.txt"):
            super().add_message(request, level, message_template, *args, **kw)

    def confirm_email(self, request: HttpRequest, email_address: Any) -> bool:
        # allauth lets an email address go to whoever verifies it first, but here it is also a user's unique name.
        if User.objects.filter(email=email_address.email).exclude(pk=email_address.user_id).exists():
            messages.error(request, "Another log-in has this email address. Reset its password to take it over.")
            return False
        return super().confirm_email(request, email_address)

    def send_mail(self, template_prefix: str, email: str, context: dict[str, Any]) -> None:
        if not settings.EMAIL_CONFIGURED:
            return  # It would be printed, and a link that resets a password does not belong in a log.
        try:
            super().send_mail(template_prefix, email, context)
        except OSError as error:
            logger.error("An email could not be sent: %s", error)
            # The attempt was counted, and for minutes allauth would skip the next one as a repeat.
            ratelimit.clear(self.request, action="confirm_email", key=email.lower())
            raise EmailNotSent(self.request, email, error) from None

    def send_password_reset_mail(self, *args: Any, **kwargs: Any) -> None:
        # Only an email address with a log-in gets this far, so a failure that showed would give the log-in away.
        with suppress(EmailNotSent):
            super().send_password_reset_mail(*args, **kwargs)

    def send_notification_mail(self, *args: Any, **kwargs: Any) -> None:
        # The change that it reports has been made, and nobody is waiting for the email.
        with suppress(EmailNotSent):
            super().send_notification_mail(*args, **kwargs)


class PasswordResetForm(ResetPasswordForm):
    """Tries the mail server for any email address, so that an outage looks the same with and without a log-in."""

    def save(self, request: HttpRequest, **kwargs: Any) -> str:
        try:
            with mail.get_connection():
                pass
        except OSError as error:
            logger.error("The mail server could not be reached: %s", error)
            raise EmailNotSent(request, self.cleaned_data["email"], error) from None
        return super().save(request, **kwargs)


class TwoFactorAdapter(DefaultMFAAdapter):
    """Keeps two-factor secrets encrypted, as other credentials are."""

    def encrypt(self, text: str) -> str:
        return cipher().encrypt(text.encode()).decode()

    def decrypt(self, encrypted_text: str) -> str:
        return cipher().decrypt(encrypted_text).decode()
