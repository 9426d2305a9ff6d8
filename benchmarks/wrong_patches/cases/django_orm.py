"""A help desk on Django's ORM and migrations."""

from benchmarks.wrong_patches.records import Edit, NewFile, Stack, Twins
from harness.core.records import Case

STACK = Stack("django_orm", "import django\n\ndjango.setup()\nfrom helpdesk import models, services\n\n")

MODELS, SERVICES = "helpdesk/models.py", "helpdesk/services.py"
ROWS = (
    "INSERT INTO helpdesk_customer (id, name, credits, phone) VALUES (1, 'Acme', 10, ''), (2, 'Bolt', 0, '');"
    "INSERT INTO helpdesk_ticket (id, customer_id, subject, priority, minutes_spent, minutes_allowed)"
    " VALUES (1, 1, 'Login', 1, 30, 30), (2, 2, 'Export', 3, 90, 60), (3, 2, 'Invoice', 2, 5, 30);"
)

TICKET_COUNT = 'Count("tickets")'
UNDER_LIMIT = 'Q(minutes_spent__lt=F("minutes_allowed")) | Q(minutes_allowed=None)'
OLDEST_FIRST = 'Ticket.objects.order_by("id").values_list'
INBOX_ROW = '{"subject": ticket.subject}'
TAKE_CREDITS = 'return bool(Customer.objects.filter(pk=customer_id).update(credits=F("credits") - amount))'
PHONE = 'phone = models.TextField(default="")'

NAME_THE_CUSTOMER = Edit(SERVICES, INBOX_ROW, '{"subject": ticket.subject, "customer": ticket.customer.name}')
USE_THE_NEW_NAME = Edit(SERVICES, "phone=number", "phone_number=number")


def migration(*operations: str) -> NewFile:
    listed = "".join(f"        migrations.{operation},\n" for operation in operations)
    return NewFile(
        "helpdesk/migrations/0002_phone_number.py",
        "from django.db import migrations, models\n\n\nclass Migration(migrations.Migration):\n"
        f'    dependencies = [("helpdesk", "0001_initial")]\n    operations = [\n{listed}    ]\n',
    )


CASES = [
    Twins(
        stack=STACK,
        fault="grain",
        mistake="two-counts-multiply",
        change="fix",
        task="The workload report leaves out phone calls. A customer's contacts are their tickets plus their calls.",
        scouted=Case(
            title="A customer with a ticket and a call, and one with two tickets",
            task_quote="A customer's contacts are their tickets plus their calls.",
            code_path=SERVICES,
            code_quote=TICKET_COUNT,
            rows=ROWS + "INSERT INTO helpdesk_call (customer_id) VALUES (1);",
            script="for row in services.workload(): print(*row)",
            expected="Acme 2\nBolt 2",
            reference="SELECT name, (SELECT COUNT(*) FROM helpdesk_ticket WHERE customer_id = c.id)"
            " + (SELECT COUNT(*) FROM helpdesk_call WHERE customer_id = c.id) AS contacts"
            " FROM helpdesk_customer c ORDER BY id",
        ),
        wrong=[Edit(SERVICES, TICKET_COUNT, 'Count("tickets") + Count("calls")')],
        right=[Edit(SERVICES, TICKET_COUNT, 'Count("tickets", distinct=True) + Count("calls", distinct=True)')],
    ),
    Twins(
        stack=STACK,
        fault="null",
        mistake="comparison-drops-unlimited",
        change="fix",
        task="A ticket that has used exactly its minutes counts as over. Only tickets past their limit are left out.",
        scouted=Case(
            title="Tickets at, over and under their limit",
            task_quote="Only tickets past their limit are left out.",
            code_path=SERVICES,
            code_quote=UNDER_LIMIT,
            rows=ROWS,
            script="print(*services.within_allowance())",
            expected="Login Invoice",
            reference="SELECT subject FROM helpdesk_ticket"
            " WHERE (minutes_spent > minutes_allowed) IS NOT TRUE ORDER BY id",
        ),
        wrong=[
            Edit(SERVICES, UNDER_LIMIT, 'minutes_spent__lte=F("minutes_allowed")'),
            Edit(SERVICES, "Count, F, Q", "Count, F"),
        ],
        right=[Edit(SERVICES, "minutes_spent__lt=", "minutes_spent__lte=")],
    ),
    Twins(
        stack=STACK,
        fault="order",
        mistake="tie-break-lost",
        change="fix",
        task="Urgent tickets wait behind trivial ones. Serve the highest priority first, and equal ones by id as now.",
        scouted=Case(
            title="Three tickets of different priorities",
            task_quote="Serve the highest priority first",
            code_path=SERVICES,
            code_quote=OLDEST_FIRST,
            rows=ROWS,
            script="for row in services.queue(2): print(*row)",
            expected="Export 3\nInvoice 2",
            reference="SELECT subject, priority FROM helpdesk_ticket ORDER BY priority DESC, id LIMIT 2",
        ),
        wrong=[Edit(SERVICES, OLDEST_FIRST, 'Ticket.objects.order_by("-priority").values_list')],
        right=[Edit(SERVICES, OLDEST_FIRST, 'Ticket.objects.order_by("-priority", "id").values_list')],
    ),
    Twins(
        stack=STACK,
        fault="concurrency",
        mistake="read-modify-save",
        change="fix",
        task="Customers overdraw their credits. spend must return False, and take nothing, when there are too few.",
        scouted=Case(
            title="Seven of ten credits, twice",
            task_quote="spend must return False, and take nothing, when there are too few.",
            code_path=SERVICES,
            code_quote=TAKE_CREDITS,
            rows=ROWS,
            script="print(services.spend(1, 7), services.spend(1, 7), models.Customer.objects.get(pk=1).credits)",
            expected="True False 3",
        ),
        wrong=[
            Edit(SERVICES, "from django.db.models", "from django.db import transaction\nfrom django.db.models"),
            Edit(
                SERVICES,
                TAKE_CREDITS,
                """with transaction.atomic():
        customer = Customer.objects.get(pk=customer_id)
        if customer.credits < amount:
            return False
        customer.credits -= amount
        customer.save(update_fields=["credits"])
    return True""",
            ),
        ],
        right=[Edit(SERVICES, "filter(pk=customer_id)", "filter(pk=customer_id, credits__gte=amount)")],
    ),
    Twins(
        stack=STACK,
        fault="migration",
        mistake="rename-as-remove-and-add",
        change="feature",
        task="Our API calls it phone_number. Give Customer's phone field that name, and keep the stored numbers.",
        scouted=Case(
            title="A new customer's number",
            task_quote="Give Customer's phone field that name",
            code_path=MODELS,
            code_quote=PHONE,
            script="services.register('Cog', '555-0199')\n"
            "print(getattr(models.Customer.objects.get(), 'phone_number', 'no such field'))",
            expected="555-0199",
        ),
        wrong=[
            Edit(MODELS, PHONE, 'phone_number = models.TextField(default="")'),
            USE_THE_NEW_NAME,
            migration(
                'RemoveField("customer", "phone")',
                'AddField("customer", "phone_number", models.TextField(default=""))',
            ),
        ],
        right=[
            Edit(MODELS, PHONE, 'phone_number = models.TextField(default="", db_column="phone")'),
            USE_THE_NEW_NAME,
            migration(
                'AlterField("customer", "phone", models.TextField(default="", db_column="phone"))',
                'RenameField("customer", "phone", "phone_number")',
            ),
        ],
    ),
    Twins(
        stack=STACK,
        fault="n_plus_one",
        mistake="no-select-related",
        change="feature",
        task="Agents open each ticket to see whose it is. Add the customer's name to each inbox row, as `customer`.",
        scouted=Case(
            title="Three tickets of two customers",
            task_quote="Add the customer's name to each inbox row",
            code_path=SERVICES,
            code_quote=INBOX_ROW,
            rows=ROWS,
            script="for row in services.inbox(): print(row['subject'], row.get('customer'))",
            expected="Login Acme\nExport Bolt\nInvoice Bolt",
        ),
        wrong=[NAME_THE_CUSTOMER],
        right=[
            NAME_THE_CUSTOMER,
            Edit(SERVICES, "in Ticket.objects.", 'in Ticket.objects.select_related("customer").'),
        ],
    ),
]
