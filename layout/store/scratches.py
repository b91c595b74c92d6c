"""A scratch area for each of a layout's engines, for the work of its author."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import ExitStack

from layout import engines
from layout.engines.base import Options
from layout.model.errors import InvalidLayoutError
from layout.source import Layout
from layout.store import checked

VARIABLE = "LAYOUT_SCRATCH"


def urls_in(variable: str) -> list[str]:
    """Blanks part them, but a socket's path may have blanks too."""
    return [url for url in re.split(r"(?<=\S)\s+(?=[\w+]+://)", variable) if url]


class Scratches(ExitStack):
    """The servers that were named. Any other starts when it is first needed, and stops on exit."""

    def __init__(self, urls: Sequence[str]) -> None:
        super().__init__()
        self._named: dict[str, str] = {}
        self._started: dict[str, str] = {}
        for url in urls:
            checked(Options(scratch=url))
            engine = engines.at(url)
            if self._named.setdefault(engine.name, url) != url:
                raise InvalidLayoutError(
                    f"two scratch servers are named for {engine.title}. Name one for each engine."
                )

    def variants(self, layout: Layout, usual: str | None) -> list[Layout]:
        """The layout for each engine that it is to be tried on. If neither it nor a server names
        one, that is the `usual` one."""
        if layout.engine:
            return [layout]
        if layout.engines:
            return list(map(layout.for_engine, layout.engines))
        if len(self._named) > 1:
            raise InvalidLayoutError(
                f"{layout.source}: several scratch servers are named, but the layout has no "
                "`engines`. List them in layout.toml, or name one server."
            )
        return [layout.replace(engine=next(iter(self._named), usual))]

    def options_for(self, layout: Layout, options: Options) -> Options:
        engine = engines.named(layout.engine)
        url = self._named.get(engine.name) or self._started.get(engine.name)
        if url is None and len(self._named) == 1 and not layout.engines:
            (url,) = self._named.values()  # it was meant for this layout, which will refuse it
        if url is None and "server" in engine.abilities:
            url = self._started[engine.name] = self.enter_context(engine.server.throwaway())
        return options._replace(scratch=url)
