from django.db import models


class Note(models.Model):
    owner = models.CharField(max_length=40)
    body = models.TextField()
