from django.test import TestCase

from notes.models import Note


class Notes(TestCase):
    @classmethod
    def setUpTestData(cls):
        for owner, body in (("a", "Buy tea"), ("a", "Fix the teapot"), ("b", "Buy milk")):
            Note.objects.create(owner=owner, body=body)

    def test_people_see_only_their_own(self):
        self.assertEqual(self.client.get("/a/notes").json(), {"notes": ["Buy tea", "Fix the teapot"]})

    def test_a_pattern_is_postgresqls(self):
        found = self.client.get("/a/notes", {"matching": r"\mtea\M"})
        self.assertEqual(found.json(), {"notes": ["Buy tea"]})
