from django.db import models


class Task(models.Model):
    content = models.JSONField()
    is_claimed = models.BooleanField(default=False)

    class Meta:
        indexes = (models.Index(fields=["id"], condition=models.Q(is_claimed=False), name="unclaimed"),)

    def __str__(self):
        return str(self.pk)


class Answer(models.Model):
    task = models.ForeignKey(Task, models.CASCADE)
    answer = models.TextField()

    def __str__(self):
        return self.answer
