"""What `apply` would do: a merge for the checkout and one for each changed submodule, seen as one."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from claude_mail.errors import Problem
from claude_mail.workspace.checkout import view
from claude_mail.workspace.checkout.merge import Merge, Versions
from claude_mail.workspace.checkout.record import Record
from claude_mail.workspace.checkout.source import Source

_WITHIN = "//"  # in what is remembered as applied, between a submodule and a path in it


class MergePlan:
    """Its paths start at the checkout's top."""

    def __init__(self, merges: list[Merge], unmerged: Iterable[str]) -> None:
        self._merges, self.view = merges, merges[0].view
        self.access = {m.view.prefix + path: m.access(path) for m in merges for path in m.result}
        self.conflicts = sorted(m.view.prefix + path for m in merges for path in m.conflicts)
        left_out = {*unmerged, *(m.view.prefix + path for m in merges for path in m.left_out)}
        self.left_out = sorted(left_out - {m.view.submodule for m in merges})

    def diff(self, paths: Iterable[str]) -> str:
        return "".join(merge.diff(own) for merge, own in self._shares(paths))

    def write(self, paths: Iterable[str]) -> Iterator[Versions]:
        """Yields what to remember as applied, as each repository is done."""
        for merge, own in self._shares(paths):
            start = merge.view.submodule and merge.view.submodule + _WITHIN
            yield {start + path: version for path, version in merge.write(own).items()}

    def _shares(self, paths: Iterable[str]) -> Iterator[tuple[Merge, list[str]]]:
        wanted = set(paths)
        for merge in self._merges:
            if own := [path for path in merge.result if merge.view.prefix + path in wanted]:
                yield merge, own


@contextmanager
def of(
    record: Record, source: Source, applied: Mapping[str, str], access: Callable[[str], str]
) -> Iterator[MergePlan]:
    """`applied` is what earlier plans wrote. `access` calls a path "free", "held" or "closed"."""
    earlier: dict[str, Versions] = {}
    for key, version in applied.items():
        submodule, _, path = key.rpartition(_WITHIN)
        earlier.setdefault(submodule, {})[path] = version
    submodules = sorted({*view.changed_submodules(record, source), *(earlier.keys() & record.submodules)})
    with ExitStack() as stack:

        def merge(submodule: str) -> Merge:
            seen = stack.enter_context(view.of(record, source, submodule))
            return Merge(seen, earlier.get(submodule, {}), lambda path: access(seen.prefix + path))

        merges = [merge("")]
        for submodule in filter(source.inner, submodules):
            with suppress(Problem):  # it is named as left out
                merges.append(merge(submodule))
        yield MergePlan(merges, submodules)
