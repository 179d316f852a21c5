from django.http import HttpRequest, JsonResponse

from notes.models import Note


def notes_of(request: HttpRequest, owner: str) -> JsonResponse:
    notes = Note.objects.filter(owner=owner).order_by("id")
    if pattern := request.GET.get("matching"):
        notes = notes.filter(body__iregex=pattern)
    return JsonResponse({"notes": [note.body for note in notes]})
