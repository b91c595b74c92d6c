"""Each engine is a folder with the same files, which supply what `jobs` asks for."""

from dataclasses import MISSING, fields
from inspect import getmembers, isfunction, signature

import pytest

from layout import engines
from layout.engines.jobs import change, gate
from layout.source.manifest import ENGINES

FIELDS = (*fields(gate.GateJobs), *fields(change.ChangeJobs))
OPTIONAL = {field.name for field in FIELDS if field.default is not MISSING}


@pytest.mark.parametrize("name", ENGINES)
@pytest.mark.parametrize("job", [field.name for field in FIELDS])
def test_an_engine_does_each_job_or_declares_that_it_cannot(name, job):
    engine = engines.named(name)
    protocol = getattr(gate if job in gate.GateJobs.__annotations__ else change, job.title())
    if job in OPTIONAL - set(engine.abilities):
        assert job not in ("backup", "rebuild") or engine.instead[job]
        with pytest.raises(ImportError):
            getattr(engine, job)
        return
    module = getattr(engine, job)
    for member in (*protocol.__annotations__, *(n for n in vars(protocol) if n[0] != "_")):
        assert hasattr(module, member)
    for member, asked in getmembers(protocol, isfunction):
        if not member.startswith("_"):
            wanted = [None] * (len(signature(asked).parameters) - 1)
            assert signature(getattr(module, member)).bind(*wanted)
