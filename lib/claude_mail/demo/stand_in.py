"""What the demo runs where there is no claude: its protocol, with a few set answers in place of a model.

It is started as a script, and asks the real tool policy for each call, as claude would.
"""

import json
import sys
from pathlib import Path

VERSION = "2.1.358"  # of the claude whose protocol this is
QUESTION = "What does this project do? One sentence, please."
EDIT = "Make hello.py say goodbye too."
CORRECTION = "Actually, say it in Spanish."
PUSH = "git push origin main"
_STEERS = "msg_lifecycle_v1"


def main(memory: Path, argv: list[str]) -> None:
    session = argv[argv.index("--resume" if "--resume" in argv else "--session-id") + 1]
    prompt = json.loads(sys.stdin.readline())["message"]["content"]
    _emit(
        type="system", subtype="init", session_id=session, claude_code_version=VERSION, capabilities=[_STEERS]
    )
    first_prompt = memory / session
    if not first_prompt.exists():
        first_prompt.write_text(prompt, "utf-8")
    text = _answer(prompt, first_prompt.read_text("utf-8"))
    _emit(type="result", subtype="success", is_error=False, session_id=session, result=text)


def _answer(prompt: str, first_prompt: str) -> str:
    request, readme = _request(prompt), Path("README.md").absolute()
    if request == QUESTION and _allowed("Read", file_path=str(readme)):
        return f"Its README says: {readme.read_text().splitlines()[-1]}"
    if request == EDIT:
        return _edit(Path("hello.py").absolute())
    if prompt == first_prompt:
        return (
            f'You asked: "{request}"\n\nA stand-in cannot answer that. With claude installed, claude would.'
        )
    if request.startswith("Please push") and not _allowed("Bash", command=PUSH):
        return "The push needs your approval."
    return "I have the result. Nothing else is waiting."


def _edit(script: Path) -> str:
    later = json.loads(sys.stdin.readline())  # where a model would be at work, the stand-in waits
    _emit(type="command_lifecycle", command_uuid=later["uuid"], state="started")
    word = "Adiós" if CORRECTION in later["message"]["content"] else "Goodbye"
    content = f'{script.read_text("utf-8")}print("{word}!")\n'
    if not _allowed("Write", file_path=str(script), content=content):
        return "The edit needs your approval."
    script.write_text(content, "utf-8")
    return f'hello.py now ends with "{word}!"'


def _request(prompt: str) -> str:
    """The sender's words follow a From and a Subject line."""
    return prompt.partition("\n\n")[2].strip()


def _allowed(tool: str, **arguments: str) -> bool:
    request = {"subtype": "can_use_tool", "tool_name": tool, "input": arguments, "tool_use_id": tool}
    _emit(type="control_request", request_id=tool, request=request)
    return bool(json.loads(sys.stdin.readline())["response"]["response"]["behavior"] == "allow")


def _emit(**event: object) -> None:
    print(json.dumps(event), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
