import shutil
import subprocess
import zipfile

import pytest
from support.paths import ROOT

INSTALLED = {
    "ragtide": "ragtide",
    "flows": "ragtide/flows",
    "tasks": "ragtide/tasks",
    "metrics": "ragtide/metrics",
    "examples/handbook": "ragtide/example",
}


@pytest.mark.skipif(
    not (shutil.which("uv") and (ROOT / ".git").exists()), reason="needs uv and a git checkout"
)
def test_the_wheel_holds_exactly_the_tracked_source(tmp_path):
    listed = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    tracked = [name for name in listed if (ROOT / name).is_file()]
    for name in tracked:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    subprocess.run(["uv", "build", "--wheel", "--quiet"], cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packed == {
        name.replace(folder, target, 1)
        for name in tracked
        for folder, target in INSTALLED.items()
        if name.startswith(f"{folder}/")
    }
