"""Make one release's fixtures with that release: python -m tests.release.make_fixtures COMMIT

The statements and manifests in its `layouts` folder are the input. Run this only to add a fixture
or a statement. If a test fails on a fixture, then the package would fail on a store that someone
has.
"""

import argparse
import shutil
import tempfile
from contextlib import nullcontext
from pathlib import Path

from tests.release import depot, dumps, shop
from tests.release.released import Release
from tests.servers import mysql, postgres

_RECIPES = {recipe.COMMIT: recipe for recipe in (shop, depot)}
_RUNNING = {
    "sqlite": lambda flavour: nullcontext(),
    "postgres": postgres.running,
    "mysql": mysql.running,
}


def main():
    parser = argparse.ArgumentParser(description="Make one release's fixtures again.")
    parser.add_argument("commit", choices=_RECIPES)
    recipe = _RECIPES[parser.parse_args().commit]
    with tempfile.TemporaryDirectory() as name:
        release = Release(recipe.COMMIT, Path(name))
        shutil.rmtree(recipe.STORES, ignore_errors=True)
        for flavour, engine in shop.ENGINES.items():
            with _RUNNING[engine](flavour) as server:
                options = ["--scratch", server.new_site().scratch] if server else []
                recipe.make_files(release, flavour, options)
                for kind in recipe.stores_on(engine):
                    make_store(release, recipe, flavour, server, kind, Path(name))


def make_store(release, recipe, flavour, server, kind, folder):
    site, copy = (
        server.new_site() if server else dumps.sqlite_site(folder / f"{kind}-{number}.db")
        for number in (1, 2)
    )
    release.call(recipe.make, site, flavour, kind)
    file = dumps.file_of(recipe.STORES, flavour, kind)
    file.parent.mkdir(parents=True, exist_ok=True)
    dumps.save(server, site, file)
    dumps.restore(server, copy, file)
    assert shop.header_rows(copy) == shop.header_rows(site), f"{file} has another header"
    print(file.relative_to(shop.FIXTURES))


if __name__ == "__main__":
    main()
