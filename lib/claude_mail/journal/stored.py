"""The JSON in the journal. Its keys are part of the format, so each is named here, not by a field."""

import json
from collections.abc import Sequence
from typing import Any

from claude_mail.records import Action, ActionKind, Carried, Contents, Grant, GrantKind

Json = dict[str, Any]


def of_action(action: Action) -> Json:
    return {
        "kind": action.kind.value,
        "text": action.text,
        "folder": action.folder,
        "reason": action.reason,
        "tool": action.tool,
        "input": action.input,
        "details": action.details,
        "seal": action.seal,
        "grants": [{"kind": g.kind.value, "pattern": g.pattern, "meaning": g.meaning} for g in action.grants],
    }


def action(data: Json) -> Action:
    return Action(
        kind=ActionKind(data["kind"]),
        text=data["text"],
        folder=data["folder"],
        reason=data["reason"],
        tool=data["tool"],
        input=data["input"],
        details=tuple(data["details"]),
        seal=data["seal"],
        grants=tuple(Grant(GrantKind(g["kind"]), g["pattern"], g["meaning"]) for g in data.get("grants", ())),
    )


def of_results(results: Sequence[Carried]) -> str:
    return json.dumps(
        [{"number": r.number, "text": r.text, "state": r.state, "output": r.output} for r in results]
    )


def results(text: str) -> tuple[Carried, ...]:
    return tuple(Carried(r["number"], r["text"], r["state"], r["output"]) for r in json.loads(text))


def of_contents(contents: Contents) -> str:
    data = {
        "subject": contents.subject,
        "topic": contents.topic,
        "text": contents.text,
        "references": contents.references,
        "in_reply_to": contents.in_reply_to,
        "sent": contents.sent,
        "files": contents.files,
        "history": contents.history,
        "notes": contents.notes,
        "unreadable": contents.unreadable,
        "lost": contents.lost,
        "picks": contents.picks,
        "always": contents.always,
        "argument": contents.argument,
        "approval": contents.approval,
        "refusal": contents.refusal,
        "doubted": contents.doubted,
        "doubt": contents.doubt,
    }
    return json.dumps({key: value for key, value in data.items() if value})


def contents(text: str) -> Contents:
    data = json.loads(text)
    return Contents(
        subject=data.get("subject", ""),
        topic=data.get("topic", ""),
        text=data.get("text", ""),
        references=tuple(data.get("references", ())),
        in_reply_to=data.get("in_reply_to", ""),
        sent=data.get("sent"),
        files=tuple(data.get("files", ())),
        history=data.get("history", ""),
        notes=tuple(data.get("notes", ())),
        unreadable=data.get("unreadable", ""),
        lost=data.get("lost", False),
        picks=tuple(data.get("picks", ())),
        always=data.get("always", False),
        argument=data.get("argument", ""),
        approval=data.get("approval"),
        refusal=data.get("refusal", ""),
        doubted=data.get("doubted", ""),
        doubt=data.get("doubt", ""),
    )
