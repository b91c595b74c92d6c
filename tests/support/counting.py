"""How much work a verb does, which a test can pin where it cannot assert a time."""

from importlib import import_module

from layout.change.executor import Executor


def objects_taken_apart(monkeypatch, engine):
    """A list that gains the name of each."""
    names, normalise = [], import_module(f"layout.engines.{engine}.catalog.normalise")
    detailed = normalise.detailed

    def counted(session, objects, unchanged=()):
        names.extend(item.name for item in objects)
        return detailed(session, objects, unchanged)

    monkeypatch.setattr(normalise, "detailed", counted)
    return names


def scratch_runs(monkeypatch, engine):
    """A list that gains the program of each."""
    programs, area = [], import_module(f"layout.engines.{engine}.scratch.area")
    run = area.run

    def counted(session, program, **options):
        programs.append(program)
        return run(session, program, **options)

    monkeypatch.setattr(area, "run", counted)
    return programs


def steps_run(monkeypatch):
    """A list that gains the version of each."""
    versions, run = [], Executor.run

    def counted(executor, steps, *policy):
        steps = list(steps)
        versions.extend(step.version for step in steps)
        return run(executor, steps, *policy)

    monkeypatch.setattr(Executor, "run", counted)
    return versions
