from django.urls import path

from apps.dashboard.views import connections, secrets

urlpatterns = [
    path("secrets", secrets.secrets, name="secrets"),
    path("secrets/new", secrets.new, name="secret-new"),
    path("secrets/<id:id>/replace", secrets.replace, name="secret-replace"),
    path("secrets/<id:id>/delete", secrets.delete, name="secret-delete"),
    path("connections", connections.connections, name="connections"),
    path("connections/new", connections.new, name="connection-new"),
    path("connections/callback", connections.callback, name="connection-callback"),
    path("connections/<id:id>/edit", connections.edit, name="connection-edit"),
    path("connections/<id:id>/delete", connections.delete, name="connection-delete"),
    path("connections/<id:id>/sign-in", connections.sign_in, name="connection-sign-in"),
]
