"""The site's emails, through a real mail server."""

import lxml.html
import pytest
from django.test import Client

from apps.accounts.models import Member
from tests.support.driving import make_actor
from tests.support.site import PASSWORD, is_logged_in, log_in, sign_up

pytestmark = pytest.mark.django_db

NEWCOMER = "newcomer@example.com"


def final_page(client, response):
    if response.status_code == 302:
        return client.get(response.url, follow=True).text
    return response.text


def claims_success(page):
    return "email sent" in page or "Check your email" in page


def invite(as_owner, email):
    return as_owner.post("/account/invitations/new", {"email": email, "role": "editor"})


def test_a_confirmation_that_failed_says_so_and_is_sent_at_the_next_log_in(client, mailpit, settings):
    settings.OPEN_SIGNUP = True
    mailpit.stop()
    page = final_page(client, sign_up(client, NEWCOMER))
    assert "could not be sent" in page
    assert not claims_success(page)

    mailpit.start()
    assert claims_success(final_page(client, log_in(client, NEWCOMER)))
    client.post(mailpit.link_for(NEWCOMER))
    assert is_logged_in(client)


def test_a_refused_email_address_is_named_as_the_cause(client, mailpit, settings):
    settings.OPEN_SIGNUP = True
    page = final_page(client, sign_up(client, "newcomer@mistyped.example"))
    assert "refused newcomer@mistyped.example" in page
    assert not claims_success(page)


def test_no_other_link_is_said_to_be_sent_when_it_was_not(client, owner, mailpit):
    mailpit.stop()
    pages = [final_page(client, client.post("/auth/password/reset/", {"email": owner.user.email}))]
    owner.user.set_password(PASSWORD)
    owner.user.save()
    log_in(client, owner.user.email)
    client.post("/auth/reauthenticate/", {"password": PASSWORD})
    for action in ("action_add", "action_send"):
        pages.append(final_page(client, client.post("/auth/email/", {action: "", "email": NEWCOMER})))
    assert [("could not be sent" in page, claims_success(page)) for page in pages] == [(True, False)] * 3


@pytest.mark.parametrize("is_down", [True, False], ids=["mail is down", "the recipient is refused"])
def test_a_failed_reset_does_not_show_whether_a_log_in_exists(client, mailpit, is_down):
    make_actor("known@mistyped.example")
    if is_down:
        mailpit.stop()

    def reset(email):
        response = client.post("/auth/password/reset/", {"email": email})
        page = lxml.html.fromstring(final_page(client, response))
        return response.status_code, page.text_content().replace(email, "")

    known, unknown = reset("known@mistyped.example"), reset("unknown@mistyped.example")
    assert known == unknown
    assert ("could not be sent" in known[1]) == is_down


def test_a_password_is_reset_although_the_notice_of_it_cannot_be_sent(client, owner, mailpit):
    client.post("/auth/password/reset/", {"email": owner.user.email})
    form = client.get(mailpit.link_for(owner.user.email)).url
    mailpit.stop()
    page = final_page(client, client.post(form, {"password1": "another long one", "password2": "another long one"}))
    assert "could not be sent" not in page
    log_in(client, owner.user.email, "another long one")
    assert is_logged_in(client)


def test_an_invitee_who_confirms_in_another_browser_still_joins(as_owner, owner, mailpit):
    laptop, phone = Client(), Client()
    invite(as_owner, NEWCOMER)
    laptop.get(mailpit.link_for(NEWCOMER))
    sign_up(laptop, NEWCOMER)
    phone.post(mailpit.link_for(NEWCOMER))
    log_in(phone, NEWCOMER)

    [invitation] = phone.get("/", follow=True).context["invitations"]
    phone.post(f"/account/invitations/{invitation.pk}/accept")
    assert Member.objects.of(owner.account).get(user__email=NEWCOMER).role == "editor"


def test_an_unconfirmed_email_address_takes_no_invitation_without_its_link(client, as_owner, settings):
    settings.OPEN_SIGNUP = True
    invite(as_owner, NEWCOMER)
    [invitation] = as_owner.get("/account/members").context["invitations"]
    sign_up(client, NEWCOMER)
    assert not client.get("/account/new").context["invitations"]
    assert client.post(f"/account/invitations/{invitation.pk}/accept").status_code == 404


def test_an_email_step_arrives_whole(flow, owner, mailpit):
    step = {
        "id": "tell",
        "type": "email",
        "to": owner.user.email,
        "subject": "Größe {{ trigger.id }}",
        "text": "届いた",
    }
    flow.create(steps=[step])
    flow.poll([])
    flow.poll([{"id": 7}])
    [message] = mailpit.received_by(owner.user.email)
    assert message["Subject"] == "Größe 7"
    assert message["Text"].startswith("届いた")
