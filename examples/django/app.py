"""An ordinary Django project, in one file. It finds PostgreSQL by the usual PG* variables."""

import json
import secrets

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection, models
from django.http import JsonResponse
from django.urls import path

settings.configure(
    SECRET_KEY=secrets.token_hex(),
    ALLOWED_HOSTS=[".localhost", "127.0.0.1"],
    SECURE_PROXY_SSL_HEADER=("HTTP_X_FORWARDED_PROTO", "https"),
    ROOT_URLCONF=__name__,
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}},
)
application = get_wsgi_application()


class Guest(models.Model):
    name = models.TextField()

    class Meta:
        app_label = "guestbook"


def home(request):
    return JsonResponse({"hello": "from Django", "url": request.build_absolute_uri()})


def guests(request):
    if Guest._meta.db_table not in connection.introspection.table_names():
        with connection.schema_editor() as editor:
            editor.create_model(Guest)
    if request.method == "POST":
        Guest.objects.create(name=json.loads(request.body)["name"])
    return JsonResponse({"guests": [guest.name for guest in Guest.objects.order_by("id")]})


urlpatterns = [path("", home), path("guests", guests)]
