from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    operations = [
        migrations.CreateModel(
            "Customer",
            [
                ("id", models.AutoField(primary_key=True)),
                ("name", models.TextField()),
                ("phone", models.TextField(default="")),
                ("credits", models.IntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            "Ticket",
            [
                ("id", models.AutoField(primary_key=True)),
                ("customer", models.ForeignKey("Customer", models.CASCADE, related_name="tickets")),
                ("subject", models.TextField()),
                ("priority", models.IntegerField(default=0)),
                ("minutes_spent", models.IntegerField(default=0)),
                ("minutes_allowed", models.IntegerField(null=True)),
            ],
        ),
        migrations.CreateModel(
            "Call",
            [
                ("id", models.AutoField(primary_key=True)),
                ("customer", models.ForeignKey("Customer", models.CASCADE, related_name="calls")),
            ],
        ),
    ]
