from django.db import migrations

from trials.migrations._triggers import refuse, trigger

# A restored session's exposure is already there.
EXPOSE = """
    INSERT INTO trials_exposure (user_id, public_hash, road, session_id, first_at)
    SELECT NEW.reader_id, public_id, 'served', NEW.id, NEW.opened_at FROM trials_history
    WHERE id = NEW.history_id AND NOT EXISTS (SELECT 1 FROM trials_exposure WHERE session_id = NEW.id)
"""
COUNT = "UPDATE trials_cell SET answers = answers {sign} 1 WHERE id = {row}.cell_id AND {row}.is_target"


class Migration(migrations.Migration):
    dependencies = [("trials", "0001_initial")]
    operations = [
        refuse("trials_submission", "UPDATE"),
        refuse("trials_cell", "UPDATE OF study_id, history_id, packet_id, qualifying, known_to_all"),
        refuse("trials_slot", "UPDATE"),
        *(
            refuse(table, statement)
            for table in ("trials_event", "trials_amendment", "trials_frozenrun")
            for statement in ("UPDATE", "DELETE")
        ),
        trigger("serving_exposes", "trials_trialsession", "AFTER INSERT", EXPOSE),
        trigger("count_an_answer", "trials_mark", "AFTER INSERT", COUNT.format(sign="+", row="NEW")),
        trigger("discount_an_answer", "trials_mark", "AFTER DELETE", COUNT.format(sign="-", row="OLD")),
    ]
