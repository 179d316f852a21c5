from django.urls import path
from notes import views

urlpatterns = [path("<owner>/notes", views.notes_of)]
