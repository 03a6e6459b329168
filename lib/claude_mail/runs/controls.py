"""`stop` and `status` act at once: they need no slot, and the hourly limit does not bind them."""

from typing import TYPE_CHECKING

from claude_mail.poll.office import Office
from claude_mail.runs.request import Request
from claude_mail.text import count

if TYPE_CHECKING:
    from claude_mail.poll.slots import Runs


def act_at_once(office: Office, runs: "Runs") -> None:
    sql = "SELECT id FROM requests WHERE state IN ('waiting', 'running') AND word IN ('stop', 'status')"
    for (request_id,) in office.journal.rows(f"{sql} ORDER BY id"):
        from claude_mail.runs import finish

        request = Request(office.settings, office.journal, request_id)
        if text := _stop(request, runs) if request.row["word"] == "stop" else _status(request):
            finish.remark(office, request, text)
        else:
            request.update(state="done")


def _status(request: Request) -> str:
    from claude_mail.reports import status

    whose = None if request.sender == request.settings.owner else request.sender
    return status.as_mail(status.overview(request.journal, whose))


def _stop(request: Request, runs: "Runs") -> str:
    """Returns the reply, or nothing when the stopped run's own answer will say it all."""
    from claude_mail.runs import lists

    journal, thread = request.journal, request.thread["id"]
    with journal.transaction():
        sql = "SELECT * FROM requests WHERE thread = ? AND id < ? AND state IN ('waiting', 'running')"
        earlier = journal.rows(sql, thread, request.id)
        for row in earlier:
            state = row["state"] if row["started"] else "done"
            journal.update("requests", row["id"], stopped=1, state=state, not_before=0)
            journal.note_on(row, "stopped", f"by {request.sender}")
        had_list = lists.open_in(journal, thread)
        lists.close_open(journal, thread, "stopped")
    for row in earlier:
        runs.halt(row["id"])
    dropped = sum(not row["started"] for row in earlier)
    if dropped:
        return f"Stopped. {count(dropped, 'request')} in this thread had not started, and will not."
    if earlier:
        return "" if any(row["sender"] == request.sender for row in earlier) else "Stopped."
    voided = " Its held actions are dropped." if had_list else ""
    return (
        f"Nothing is running in this thread.{voided} To stop another one, reply there.\n\n{_status(request)}"
    )
