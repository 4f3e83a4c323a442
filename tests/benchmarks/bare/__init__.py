"""The least that Django REST framework can do for a trial: one route claims a row, and another inserts one."""
