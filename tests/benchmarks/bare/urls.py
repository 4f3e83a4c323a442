from django.db import transaction
from django.urls import path
from rest_framework.decorators import api_view
from rest_framework.response import Response

from tests.benchmarks.bare.models import Answer, Task


@api_view(["POST"])
@transaction.atomic
def claim(request):
    task = Task.objects.select_for_update(skip_locked=True).filter(is_claimed=False).order_by("pk").first()
    if task is None:
        return Response(status=204)
    task.is_claimed = True
    task.save(update_fields=["is_claimed"])
    return Response(task.content | {"id": task.pk})


@api_view(["POST"])
def submit(request, task_id):
    return Response({"id": Answer.objects.create(task_id=task_id, answer=request.data["answer"]).pk}, status=201)


urlpatterns = [path("api/v1/studies/bare/next/", claim), path("api/v1/sessions/<int:task_id>/submissions/", submit)]
