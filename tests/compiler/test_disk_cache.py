import os
import subprocess
import sys

from sporax._src.backend import disk_cache

PROGRAM = """
import jax, sporax as ms
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
x = ms.jit(lambda x: (x.tanh() @ x).sum())(ms.ops.zeros((9, 9)) + 20)
print(x.item(), any(event.endswith("cache_hits") for event in events))
"""


def test_a_second_run_uses_the_cache_and_a_damaged_one_is_harmless(tmp_path):
    def run():
        environment = os.environ | {"SPORAX_CACHE": str(tmp_path)}
        done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True)
        return done.stdout.strip(), done.stderr

    assert [run(), run()] == [("14580.0 False", ""), ("14580.0 True", "")]
    for entry in tmp_path.glob("*/*"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert run() == ("14580.0 False", "")


def test_the_folder_is_private_and_bounded(tmp_path, monkeypatch):
    monkeypatch.setenv("SPORAX_CACHE", str(tmp_path))
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 25)
    folder = disk_cache.prepared_folder()
    for age, name in enumerate(["notes.txt", "a-cache", "b-cache", "c-cache"]):
        (folder / name).write_bytes(bytes(10))
        os.utime(folder / name, (age, age))
    assert sorted(x.name for x in disk_cache.prepared_folder().iterdir()) == ["b-cache", "c-cache", "notes.txt"]
    folder.chmod(0o777)
    assert disk_cache.prepared_folder() is None
    monkeypatch.setenv("SPORAX_CACHE", str(folder / "notes.txt"))
    assert disk_cache.prepared_folder() is None
