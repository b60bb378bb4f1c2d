"""Edits to the product's source, which inject/sitecustomize.py makes in a campaign's processes alone."""

from importlib.util import find_spec

_LOG, _INTAKE = "tickplant.storage.log", "tickplant.transport.intake"
_CHECK_OF_NUMBER = 'if known.number < hello["acknowledged"]:'

# A light load would take a quarter of an hour to earn its first checkpoint.
FREQUENT_CHECKPOINTS = [("tickplant.actors.table.checkpoint", "_LEAST_WORK = 2_000_000", "_LEAST_WORK = 2_000")]

WITHOUT = {
    "fsync": [(_LOG, "sync_data(self._file)", "pass")],
    # The stream takes the producer's word for how far it has come.
    "repeat-filter": [(_INTAKE, _CHECK_OF_NUMBER, f'known.number = hello["acknowledged"]\n        {_CHECK_OF_NUMBER}')],
    # A writer that has been replaced may claim its name back.
    "fencing": [
        (_INTAKE, 'if hello["restarts"] is not None or (', "if ("),
        (_INTAKE, "get(name):\n            earlier.peer.close(refusal(fenced))", "get(name):\n            pass"),
    ],
}


def checked(patches):
    for module, old, _ in patches:
        found = find_spec(module).loader.get_source(module).count(old)
        if found != 1:
            raise RuntimeError(f"a patch no longer applies: {module} has {old!r} {found} times. Mend {__file__}")
    return patches
