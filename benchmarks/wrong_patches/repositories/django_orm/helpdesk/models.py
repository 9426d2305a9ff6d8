from django.db import models


class Customer(models.Model):
    name = models.TextField()
    phone = models.TextField(default="")
    credits = models.IntegerField(default=0)


class Ticket(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE, related_name="tickets")
    subject = models.TextField()
    priority = models.IntegerField(default=0)
    minutes_spent = models.IntegerField(default=0)
    minutes_allowed = models.IntegerField(null=True)  # no limit, if empty


class Call(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE, related_name="calls")
