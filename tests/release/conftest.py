import shutil

import pytest

from tests.release import dumps
from tests.release.released import NoReleaseError, Release
from tests.release.shop import COMMIT, LAYOUTS, OVERWRITTEN, STORES
from tests.servers import absent


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The first release."""
    try:
        return Release(COMMIT, tmp_path_factory.mktemp("release"))
    except NoReleaseError as error:
        return absent(str(error))


@pytest.fixture
def server(flavour, servers):
    return None if flavour == "sqlite" else servers(flavour)


@pytest.fixture
def empty(server, store):
    return server.new_site() if server else dumps.sqlite_site(store)


@pytest.fixture
def stores():
    """The folder of one release's stores."""
    return STORES


@pytest.fixture
def site(server, empty, stores, flavour, kind):
    """A copy of the store that the release made."""
    dumps.restore(server, empty, dumps.file_of(stores, flavour, kind))
    return empty


@pytest.fixture
def reader(server, empty):
    """The store's URL for a role that can only read, and so has no scratch area."""
    if empty.engine == "sqlite":
        return empty.url
    if empty.engine == "postgres":
        role = server.new_name("reader")
        empty.run(f"CREATE ROLE {role} LOGIN IN ROLE pg_read_all_data")
        return empty.url.replace("postgres@", f"{role}@")
    ((database,),) = empty.run("SELECT DATABASE()")
    user = f"reader_of_{database}"
    grant = f"GRANT SELECT, SHOW VIEW ON {database}.* TO {user}@localhost"
    server.run(f"CREATE USER {user}@localhost", grant)
    return server.url(database, user)


@pytest.fixture(scope="session")
def declaring(tmp_path_factory):
    """The layouts, with steps that declare the values that they overwrite, as 2.0.0 requires."""
    folder = shutil.copytree(LAYOUTS, tmp_path_factory.mktemp("declaring") / "layouts")
    directive = f"-- allow_loss: {', '.join(OVERWRITTEN)}\n"
    for file in folder.glob("*/v2/upgrades/*.sql"):
        file.write_bytes(directive.encode() + file.read_bytes())
    return folder


@pytest.fixture(scope="session")
def reworded(tmp_path_factory):
    """The layouts with other comments, blanks and keyword case, but the same tokens."""
    folder = shutil.copytree(LAYOUTS, tmp_path_factory.mktemp("reworded") / "layouts")
    for file in folder.rglob("*.sql"):
        if "snapshots" not in file.relative_to(folder).parts:
            text = file.read_bytes().replace(b"Note:", b"A longer note; it's new:")
            file.write_bytes(text.replace(b"CREATE TABLE", b"create /* new */\n  table"))
    return folder
