import asyncio
import re
import smtplib
from collections.abc import Iterable
from email.encoders import encode_base64
from email.header import Header
from email.mime.base import MIMEBase
from email.utils import parseaddr
from typing import Annotated, Any, ClassVar, Literal

from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.mail import EmailMessage, EmailMultiAlternatives
from django.core.validators import validate_email
from pydantic import Field, field_validator

from apps.accounts import rates
from apps.accounts.models import Member
from apps.common.db.outages import retry_on_db_outage
from apps.common.durations import DAY
from apps.common.errors import ExecutionError
from apps.common.jsontext import storable
from apps.common.schema import as_list, one_or_many
from apps.common.work import current_work
from apps.expressions.jsonata import Expression
from apps.expressions.scope import Scope
from apps.expressions.templates import Template, TemplateText, as_text
from apps.outbound.escaping import xml_text
from apps.outbound.local_file import LocalFile
from apps.outbound.uploads import UNKNOWN_TYPE, FileReference
from apps.runs.smtp import send_to_all
from apps.runs.step_files import opened_files
from apps.runs.steps.base import BaseStep, Done, StepContext, check_size, without_secrets

MAX_RECIPIENTS = 20
MAX_SUBJECT_LENGTH = 200
MAX_ATTACHED_MB = 20

_COPIES_OF_AN_ATTACHMENT = 8
_LONGEST_ADDRESS_LIST = 5000
# An email address with any name before it, up to a separator that is not in quotes.
_LIST_ENTRY = re.compile(r'(?:"(?:[^"\\]|\\.)*+"|[^,;])+')

Addresses = Annotated[tuple[TemplateText, ...], one_or_many(TemplateText), Field(max_length=MAX_RECIPIENTS)]


class EmailStep(BaseStep):
    """Sends an email."""

    paid: ClassVar[bool] = True

    type: Literal["email"]
    to: Annotated[Addresses, Field(min_length=1)]
    cc: Addresses = ()
    reply_to: Addresses = ()
    subject: TemplateText
    text: TemplateText = ""
    html: TemplateText = ""
    attachments: Annotated[tuple[TemplateText, ...], one_or_many(TemplateText)] = ()

    _no_secrets = field_validator("to", "cc", "reply_to", "subject", "text", "html", "attachments")(without_secrets)

    async def perform(self, context: StepContext) -> Done:
        if not settings.EMAIL_CONFIGURED:
            raise ExecutionError("This Pollwright cannot send email yet. Its operator needs to set EMAIL_URL.")
        message = await self._compose(context.scope)
        # With one Message-ID for every try, mailboxes can drop a repeat.
        message.extra_headers = {
            "Message-ID": f"<{context.idempotency_key}@pollwright>",
            "Auto-Submitted": "auto-generated",
        }
        attached = await self._attached_files(context.scope)
        shown = {"to": message.to, "cc": message.cc, "subject": message.subject}
        shown["attachments"] = [file.name for file in attached]
        context.attempt.request = context.masker.data({name: value for name, value in shown.items() if value})
        guarded = await context.lane_guard(self).enter_for_email()
        await retry_on_db_outage(
            lambda: sync_to_async(_check_recipients)(context.account_id, message.recipients(), context.state.memo)
        )
        if attached:
            await _attach(message, attached, context)
        await context.run.confirm_lease()
        try:
            await asyncio.to_thread(_send, message)
        except ExecutionError as error:
            await context.report(guarded, error)
            raise
        await context.report(guarded)
        return Done()

    async def _attached_files(self, scope: Scope) -> list[FileReference]:
        files = []
        for value in await _values(self.attachments, scope):
            if file := FileReference.read(value):
                files.append(file)
            elif as_text(value):
                raise ExecutionError("An attachment is not a file. Give the step that fetches it `format: binary`.")
        return files

    async def _compose(self, scope: Scope) -> EmailMultiAlternatives:
        to = await _addresses("to", self.to, scope)
        cc = [address for address in await _addresses("cc", self.cc, scope) if address not in to]
        if not to or len(to) + len(cc) > MAX_RECIPIENTS:
            raise ExecutionError(f"An email needs between 1 and {MAX_RECIPIENTS} recipients, with one in `to`.")
        reply_to = await _addresses("reply_to", self.reply_to, scope)
        subject = _as_subject(await Template.parse(self.subject).text(scope))
        text = storable(await Template.parse(self.text).text(scope))
        html = storable(xml_text(await Template.parse(self.html).resolve(scope)))
        check_size(text + html, "The email")
        if html and not self.text:
            text = await Expression.parse("$htmlToText(html, true)").evaluate(scope.with_variables(html=html))
        message = EmailMultiAlternatives(subject, text, to=to, cc=cc, reply_to=reply_to)
        if html:
            message.attach_alternative(html, "text/html")
        return message


def _as_subject(text: str) -> str:
    subject = " ".join(storable(text).split())[:MAX_SUBJECT_LENGTH]
    if "=?" not in subject:
        return subject
    # Django sends ASCII as it stands, and a mail program would then decode what looks like an encoded word.
    return Header(subject, "utf-8", header_name="Subject").encode(linesep="")


async def _values(templates: Iterable[str], scope: Scope) -> list[Any]:
    """What a field of one or more templates gives, with any list among their values taken apart."""
    return [value for each in templates for value in as_list(await Template.parse(each).value(scope))]


async def _attach(message: EmailMessage, references: list[FileReference], context: StepContext) -> None:
    async with opened_files(context.run, references, MAX_ATTACHED_MB) as files:
        # smtplib takes a message whole.
        if work := current_work():
            await work.reserve(_COPIES_OF_AN_ATTACHMENT * sum(files[each.id].size for each in references))
        for reference in references:
            message.attach(await asyncio.to_thread(_as_attachment, reference, files[reference.id]))


def _as_attachment(reference: FileReference, file: LocalFile) -> MIMEBase:
    """The file as a part in base64 whatever its type, because Django would change a text's line ends and charset."""
    # These two kinds may not be in base64.
    is_container = reference.content_type.lower().startswith(("message/", "multipart/"))
    part = MIMEBase(*UNKNOWN_TYPE.split("/"))
    if not is_container:
        part.replace_header("Content-Type", reference.content_type)
    part.set_payload(b"".join(file))
    encode_base64(part)
    part.add_header("Content-Disposition", "attachment", filename=reference.name)
    return part


async def _addresses(key: str, templates: Iterable[str], scope: Scope) -> list[str]:
    """The email addresses that a field gives. Each of its values is a list of them, or text with `,` or `;` between."""
    text = storable(", ".join(filter(None, map(as_text, await _values(templates, scope)))))
    if len(text) > _LONGEST_ADDRESS_LIST:
        raise ExecutionError(f"`{key}` is longer than the limit of {_LONGEST_ADDRESS_LIST:,} characters.")
    entries = [entry for entry in _LIST_ENTRY.findall(text) if entry.strip()]
    addresses = list(dict.fromkeys(parseaddr(entry)[1].lower() for entry in entries))
    try:
        for address in addresses:
            validate_email(address)
    except ValidationError:
        raise ExecutionError(f"`{key}` is not a list of email addresses: {text[:200]}") from None
    return addresses


def _check_recipients(account_id: str, recipients: list[str], memo: dict) -> None:
    """Refuses strangers, and mail past the daily limit, because all tenants share the operator's sender."""
    members = set(Member.objects.of(account_id).values_list("user__email", flat=True))
    for address in recipients:
        if address not in members and not {"*", address.rpartition("@")[2]} & set(settings.EMAIL_DOMAINS):
            raise ExecutionError(
                f"{address} is not a member of this account. Invite them, "
                "or ask the operator to add their domain to POLLWRIGHT_EMAIL_DOMAINS."
            )
    if not memo.get("counted"):
        message = f"This account has reached the limit of {settings.EMAILS_A_DAY:,} emails a day."
        try:
            rates.spend(f"email:{account_id}", settings.EMAILS_A_DAY, DAY, message, len(recipients))
        except rates.RateLimited as error:
            raise ExecutionError(message, retryable=True, retry_after=error.retry_after) from None
        memo["counted"] = True


def _send(message: EmailMessage) -> None:
    try:
        send_to_all(message)
    except smtplib.SMTPRecipientsRefused as error:
        [(address, (code, _))] = error.recipients.items()
        raise ExecutionError(
            f"The mail server refused {address} ({code}), so the email went to nobody.", retryable=code < 500
        ) from None
    except smtplib.SMTPDataError as error:
        raise ExecutionError(f"The mail server answered {error.smtp_code}.", retryable=error.smtp_code < 500) from None
    except OSError as error:
        raise ExecutionError(f"The mail server could not be used ({type(error).__name__}).", retryable=True) from None
