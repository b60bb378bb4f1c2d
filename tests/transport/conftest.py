from tests.storage.conftest import synced  # noqa: F401
