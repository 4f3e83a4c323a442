"""A reader's trial, from serving it to scoring and storing its answer.

Whatever opens, answers or ends a trial in a study locks the participant's row first. As a backstop, the database
refuses two open trials in a seat, two results for a planned trial, two final submissions and a reveal before a score.
Triggers record the exposure when a trial opens, and count each cell's answers.

The few statements that every trial runs are plain SQL, because building them with the ORM took half of a trial's time.
They must run on both databases, and a test checks their count. PostgreSQL prepares them once, so each must have one
good plan whatever a table's size.
"""
