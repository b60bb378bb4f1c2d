"""Edits the product's source as a campaign's processes import it. CHAOS_PATCHES lists each [module, old, new]."""

import json
import os
import sys
from importlib.machinery import PathFinder, SourceFileLoader

PATCHES = json.loads(os.environ.get("CHAOS_PATCHES", "[]"))


class Loader(SourceFileLoader):
    def get_code(self, name):
        source = self.get_source(name)
        for module, old, new in PATCHES:
            if module == name:
                if source.count(old) != 1:
                    raise ImportError(f"the patch of {old!r} no longer applies to {name}")
                source = source.replace(old, new)
        return compile(source, self.path, "exec")


class Finder:
    @staticmethod
    def find_spec(name, path, target=None):
        if all(module != name for module, _, _ in PATCHES):
            return None
        spec = PathFinder.find_spec(name, path)
        spec.loader = Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, Finder)
