"""Manage account: its members and invitations."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from apps.account_services import invitations
from apps.accounts import members
from apps.accounts.models import Invitation, Member, Role
from apps.dashboard.forms import errors_on
from apps.dashboard.forms.accounts import InvitationForm, RoleForm
from apps.dashboard.pages import FORM, POST, SiteRequest, page
from apps.dashboard.repeats import once


@page()
def people(request: SiteRequest) -> HttpResponse:
    account = request.actor.account
    context = {
        "members": Member.objects.of(account).select_related("user").order_by("user__email"),
        "invitations": invitations.pending(account).order_by("email"),
        "plan": account.subscription.plan,
    }
    return render(request, "dashboard/accounts/members.html", context)


@page(Role.OWNER, FORM)
@once
def invite(request: SiteRequest) -> HttpResponse:
    form = InvitationForm(request.POST or None, initial=request.GET.dict())
    if form.is_valid():
        with errors_on(form):
            invitation, token = invitations.invite(request.actor, **form.cleaned_data)
            link = request.build_absolute_uri(reverse("dashboard:join", args=[token]))
            context = {"invitation": invitation, "link": link, "mailed": invitations.mail(invitation, link)}
            return render(request, "dashboard/accounts/invited.html", context)
    return render(request, "dashboard/accounts/invite.html", {"form": form})


@page(Role.OWNER, POST, of=Invitation)
def withdraw(request: SiteRequest, invitation: Invitation) -> HttpResponse:
    invitations.withdraw(request.actor, invitation)
    messages.success(request, f"The link for {invitation.email} no longer works.")
    return redirect("dashboard:members")


@page(Role.OWNER, FORM, of=Member)
def change_role(request: SiteRequest, member: Member) -> HttpResponse:
    form = RoleForm(request.POST or None, initial={"role": member.role})
    if form.is_valid():
        with errors_on(form):
            members.change_role(request.actor, member, form.cleaned_data["role"])
            messages.success(request, "The role has been changed.")
            return redirect("dashboard:members")
    context = {"form": form, "member": member, "keys": members.keys_made_by(member)}
    return render(request, "dashboard/accounts/member_role.html", context)


@page(Role.VIEWER, FORM, of=Member, even_if_suspended=True)
def remove(request: SiteRequest, member: Member) -> HttpResponse:
    is_leaving = member.user == request.user
    if request.method == "POST":
        members.remove_member(request.actor, member)
        messages.success(request, f"{member.user.email} is no longer in {request.actor.account.name}.")
        return redirect("dashboard:home" if is_leaving else "dashboard:members")
    request.actor.require(Role.VIEWER if is_leaving else Role.OWNER, even_if_suspended=True)
    context = {"member": member, "is_leaving": is_leaving, "keys": members.keys_made_by(member)}
    return render(request, "dashboard/accounts/member_remove.html", context)
