from django.test import TestCase

from helpdesk import services
from helpdesk.models import Customer, Ticket


class HelpdeskTest(TestCase):
    @classmethod
    def setUpTestData(cls):
        cls.acme = Customer.objects.create(name="Acme", credits=10)
        bolt = services.register("Bolt", "555-0100")
        Ticket.objects.create(customer=cls.acme, subject="Login", priority=3, minutes_spent=5, minutes_allowed=30)
        Ticket.objects.create(customer=cls.acme, subject="Export", priority=2, minutes_spent=90, minutes_allowed=60)
        Ticket.objects.create(customer=bolt, subject="Invoice", priority=1, minutes_allowed=30)

    def test_workload(self):
        self.assertEqual(services.workload(), [("Acme", 2), ("Bolt", 1)])

    def test_within_allowance(self):
        self.assertEqual(services.within_allowance(), ["Login", "Invoice"])

    def test_queue(self):
        self.assertEqual(services.queue(2), [("Login", 3), ("Export", 2)])

    def test_inbox(self):
        self.assertEqual([row["subject"] for row in services.inbox()], ["Login", "Export", "Invoice"])

    def test_spend(self):
        self.assertTrue(services.spend(self.acme.pk, 4))
        self.acme.refresh_from_db()
        self.assertEqual(self.acme.credits, 6)
