import unittest

from sqlalchemy import delete
from sqlalchemy.orm import Session
from venue import office
from venue.models import Booking, Show, engine


class OfficeTest(unittest.TestCase):
    def setUp(self):
        self.session = self.enterContext(Session(engine))
        self.session.execute(delete(Booking))
        self.session.execute(delete(Show))
        for number, title in enumerate(["Hamlet", "Medea", "Faust"], 1):
            self.session.add(Show(id=number, title=title, seats=50, status="premiere"))
        self.session.flush()
        for show, guest, cents in [(1, "Ada", 1000), (1, "Ben", 2000), (2, "Cy", 900)]:
            self.session.add(Booking(show_id=show, guest=guest, cents=cents))
        self.session.commit()

    def test_programme(self):
        self.assertEqual(office.programme(self.session), ["Hamlet", "Medea", "Faust"])

    def test_guest_lists(self):
        self.assertEqual(
            office.guest_lists(self.session), [("Hamlet", ["Ada", "Ben"]), ("Medea", ["Cy"]), ("Faust", [])]
        )

    def test_sales(self):
        self.assertEqual(office.sales(self.session), [(1, 1500), (2, 900)])

    def test_a_new_booking_is_the_latest(self):
        self.assertTrue(office.book(self.session, 3, "Di", 1200))
        self.assertEqual(office.latest_guests(self.session, 1), ["Di"])
