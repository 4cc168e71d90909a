import pytest

from dse.files.settings import to_toml


@pytest.fixture
def write(tmp_path):
    """Return a function that saves a pipeline; each stage has a resource of its name by default."""

    def save(stages, name="loop.toml", **tables):
        stages = {key: {"on": key, **stage} for key, stage in stages.items()}
        tables.setdefault("resources", sorted({stage["on"] for stage in stages.values()}))
        path = tmp_path / name
        path.write_text(to_toml({**tables, "stages": stages}))
        return path

    return save
