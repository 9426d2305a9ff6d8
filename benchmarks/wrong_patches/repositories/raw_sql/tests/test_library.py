import os
import unittest

import psycopg
from library import desk, reports


class LibraryTest(unittest.TestCase):
    def setUp(self):
        self.db = psycopg.connect(os.environ["DATABASE_URL"])
        self.addCleanup(self.db.close)
        self.db.execute("INSERT INTO members VALUES (1, 'Ada'), (2, 'Ben')")
        self.db.execute("INSERT INTO books VALUES (1, 'Ulysses', 1922, 2), (2, 'Emma', 1815, 1)")

    def test_fines_add_up(self):
        self.db.execute("INSERT INTO fines VALUES (1, 1, 2), (2, 1, 3)")
        self.assertEqual(reports.balances(self.db), [("Ada", 5), ("Ben", 0)])

    def test_payments_add_up(self):
        self.db.execute("INSERT INTO payments VALUES (1, 1, 2), (2, 1, 3)")
        self.assertEqual(reports.takings(self.db, 1), (2, 5))

    def test_a_loan_shows_in_the_reports(self):
        self.assertTrue(desk.borrow(self.db, 1, 1))
        self.assertEqual(reports.borrowers(self.db), [(1, "Ada")])
        self.assertEqual(reports.idle_members(self.db), [(2, "Ben")])
        self.assertEqual(len(reports.history(self.db, 1)), 1)

    def test_the_catalogue_has_pages(self):
        self.assertEqual(desk.catalogue(self.db, 1, 1), [(2, "Emma", 1815)])

    def test_a_review_is_stored(self):
        desk.review(self.db, 1, 4)
        self.assertEqual(self.db.execute("SELECT stars FROM reviews").fetchall(), [(4,)])
