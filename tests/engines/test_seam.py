"""Each engine is a folder with the same files, which supply what `jobs` asks for."""

from inspect import getmembers, isfunction, signature

import pytest

from layout import engines
from layout.engines import Engine, jobs
from layout.source.manifest import ENGINES

OPTIONAL = set(
    "files backup rebuild schemas databases online rehearsal batch announcements".split()
)


@pytest.mark.parametrize("name", ENGINES)
@pytest.mark.parametrize("job", Engine.__annotations__)
def test_an_engine_does_each_job_or_declares_that_it_cannot(name, job):
    engine, protocol = engines.named(name), getattr(jobs, job.title())
    if job in OPTIONAL - set(engine.abilities):
        assert job not in ("backup", "rebuild") or engine.instead[job]
        with pytest.raises(ImportError):
            getattr(engine, job)
        return
    module = getattr(engine, job)
    for member in protocol.__annotations__:
        assert hasattr(module, member)
    for member, asked in getmembers(protocol, isfunction):
        if not member.startswith("_"):
            wanted = [None] * (len(signature(asked).parameters) - 1)
            assert signature(getattr(module, member)).bind(*wanted)
