import json

import pytest

from treadle.config.settings import Settings
from treadle.config.setups import with_setup


class Project:
    """A scripted workspace with set-up files. A name that starts with ~/ is in the home folder."""

    def __init__(self, scripted, home):
        self.scripted, self.root, self.home = scripted, scripted.root, home

    def write(self, files):
        for name, content in files.items():
            path = self.home / name[2:] if name.startswith("~/") else self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            content = json.dumps(content) if isinstance(content, dict) else content
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def setup(self, trusted=True, **settings):
        return with_setup(Settings(self.root, **settings), lambda *_: trusted).setup

    def run(self, *script, trusted=True, **options):
        return self.scripted.run(*script, setup=self.setup(trusted), **options)

    @property
    def system(self):
        return self.scripted.provider.requests[-1].system

    @property
    def notices(self):
        return "\n".join(event.text for event in self.scripted.person.events if event.type == "notice")

    @property
    def results(self):
        return [event.text for event in self.scripted.person.events if event.type == "call_finished"]


@pytest.fixture
def project(scripted, in_process):
    return Project(scripted, in_process.home)
