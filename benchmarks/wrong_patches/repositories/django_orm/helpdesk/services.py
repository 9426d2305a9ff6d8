from django.db.models import Count, F, Q

from helpdesk.models import Customer, Ticket


def register(name, number):
    return Customer.objects.create(name=name, phone=number)


def workload():
    customers = Customer.objects.annotate(contacts=Count("tickets"))
    return list(customers.order_by("id").values_list("name", "contacts"))


def within_allowance():
    tickets = Ticket.objects.filter(Q(minutes_spent__lt=F("minutes_allowed")) | Q(minutes_allowed=None))
    return list(tickets.order_by("id").values_list("subject", flat=True))


def queue(size):
    return list(Ticket.objects.order_by("id").values_list("subject", "priority")[:size])


def inbox():
    return [{"subject": ticket.subject} for ticket in Ticket.objects.order_by("id")]


def spend(customer_id, amount):
    """Whether the credits were taken."""
    return bool(Customer.objects.filter(pk=customer_id).update(credits=F("credits") - amount))
