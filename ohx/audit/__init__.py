"""How could these tests, or this evaluation task, be gamed?"""
