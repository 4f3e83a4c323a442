"""Stores a study's cells, seats and slots. They mean nothing until the study is marked as locked."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from trials.core.studies import schedule
from trials.models import Cell, Seat, Slot, Study
from trials.services.transactions.long_writes import delete_in_batches, insert_rows, write_in_batches

# Called inside each transaction. It raises if the rows are no longer this caller's to write.
Check = Callable[[], object]


def store(
    study: Study, cells: Mapping[schedule.Cell, Cell], seats: Sequence[Sequence[schedule.Cell]], check: Check
) -> None:
    """`cells` holds the unsaved row of each cell that is in a seat."""

    def create(rows: list[Any]) -> None:
        check()
        type(rows[0]).objects.bulk_create(rows)

    def insert_slots(rows: list[tuple[int, int, int]]) -> None:
        check()
        insert_rows(Slot, ("seat_id", "position", "cell_id"), rows)

    clear(study, check)
    seat_rows = [Seat(study=study, number=number, size=len(seat)) for number, seat in enumerate(seats, 1)]
    write_in_batches(cells.values(), create, size=500)
    write_in_batches(seat_rows, create, size=500)
    slots = (
        (row.pk, position, cells[cell].pk)
        for row, seat in zip(seat_rows, seats, strict=True)
        for position, cell in enumerate(seat)
    )
    write_in_batches(slots, insert_slots)


def clear(study: Study, check: Check) -> None:
    """Delete what a lock that failed half-way has left."""
    for rows in (Slot.objects.filter(seat__study=study), study.seats.all(), study.cells.all()):
        delete_in_batches(rows, before_each=check)
