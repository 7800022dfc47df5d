from django.conf import settings
from django.contrib import admin
from django.contrib.auth.decorators import login_required
from django.contrib.auth.views import LoginView, LogoutView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from .models import Note


def own_note(request: HttpRequest, number: int) -> Note:
    notes = Note.objects.all() if settings.BUG == "any_owner" else Note.objects.filter(owner=request.user)
    found: Note = get_object_or_404(notes, pk=number)
    return found


def index(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        return redirect("note", Note.objects.create(owner=request.user, text=request.POST["text"]).pk)
    return render(request, "notes.html", {"notes": Note.objects.filter(owner=request.user)})


def show(request: HttpRequest, number: int) -> HttpResponse:
    return render(request, "notes.html", {"notes": [own_note(request, number)]})


def delete(request: HttpRequest, number: int) -> HttpResponse:
    if settings.BUG == "deletes_first":
        Note.objects.filter(pk=number).exclude(owner=request.user).delete()
    own_note(request, number).delete()
    return redirect("index")


admin.site.register(Note)
if settings.BUG == "open_admin":
    admin.site.has_permission = lambda request: request.user.is_active

urlpatterns = [
    path("admin/", admin.site.urls),
    path("login/", LoginView.as_view(template_name="login.html")),
    path("logout/", LogoutView.as_view()),
    path("notes/", login_required(csrf_exempt(index) if settings.BUG == "no_csrf" else index), name="index"),
    path("notes/<int:number>/", login_required(show), name="note"),
    path("notes/<int:number>/delete/", login_required(require_POST(delete))),
]
