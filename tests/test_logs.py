from claude_mail import logs


def test_the_log_rotates_itself_and_keeps_one_older_file(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "MAX_BYTES", 1000)
    monkeypatch.setattr(logs.log, "handlers", [])
    logs.to_file(tmp_path)
    for number in range(100):
        logs.log.warning("line %s of some length", number)
    logs.log.handlers[0].close()
    newer, older = (file.read_text() for file in sorted(tmp_path.iterdir()))
    assert len(newer) <= 1000 < len(older) < 1100 and (older + newer).endswith("line 99 of some length\n")
