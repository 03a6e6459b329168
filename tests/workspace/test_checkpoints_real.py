"""From a mail through the real claude to the list of changes, and back with `undo`."""

from support.mock_api import MockApi, bash, tool
from support.talk import answer, exchange, text
from support.workspaces import tree


def test_what_the_real_claude_changed_is_listed_and_undone(world, real_claude, tmp_path):
    root, outside = world.workspace, tmp_path / "outside"
    for folder in (root / "folder", outside):
        folder.mkdir(parents=True)
        (folder / "file").write_text(f"in {folder.name}\n")
    for name in ("Makefile", "gone", "old", "tool", ".env"):
        (root / name).write_text(f"content of {name}\n")
    (root / ".env").chmod(0o600)
    (root / "image").write_bytes(bytes(range(256)))
    (root / "link").symlink_to("old")
    before = tree(root), tree(outside)

    with MockApi() as api:
        api.attach(world, real_claude)
        api.script(
            tool("Write", file_path=str(root / "added"), content="new\n"),
            bash(
                "echo deploy: >>Makefile; rm gone .env link folder/file; mv old new; chmod +x tool;"
                f"echo x >>image; rmdir folder; ln -s {outside} folder"
            ),
            "I changed nothing.",
        )
        first = exchange(world, "Tidy up")
        assert "added added (+1 -0)" in text(first)
        reply = answer(world, first, "go")  # deleting files is held
        for line in ("changed Makefile (+1 -0)", "deleted .env", "renamed old -> new"):
            assert line in text(reply)
        assert "+deploy:" in text(reply)
        assert "content of .env" not in text(reply)

        calls = len(api.requests)
        assert "Restored 8 files" in text(answer(world, reply, "undo"))
        assert "Removed 1 file" in text(answer(world, first, "undo"))
        assert len(api.requests) == calls
    assert (tree(root), tree(outside)) == before
