"""Projects as their shell scripts start them. Every job stays on loopback."""

import os
import subprocess
import sys
import time

import pytest

from sporax._src.cli import other_launchers
from sporax._src.parallel import job

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs bash")
SHOW = "import os; print(*(os.environ[name] for name in ('RANK_ID', 'RANK_SIZE', 'DEVICE_ID')))"


def run_script(folder, text, *arguments):
    (folder / "a script.sh").write_bytes(text.encode())
    command = [sys.executable, "-m", "sporax", "run", "a script.sh", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600, check=False)


def test_a_script_gets_its_arguments_and_a_python_with_defaults(tmp_path):
    script = f"""
        echo "$#:$1"
        python -c "{SHOW}"
        DEVICE_ID=3 python3.7 -c "{SHOW}"
        PYTHONPATH=elsewhere:{os.environ.get("PYTHONPATH", "")} python3 -c "import mindspore; print(mindspore.__name__)"
        MS_WORKER_NUM=4 MS_NODE_ID=2 python -c "{SHOW}"
        cache_admin -g 2> /dev/null | awk 'END {{print $NF}}'
        command -v mpirun msrun | wc -l
        exit 5
    """
    done = run_script(tmp_path, script, "a b; $HOME")
    lines = [line.strip() for line in done.stdout.splitlines()]
    assert lines == ["1:a b; $HOME", "0 1 0", "0 1 3", "sporax", "2 4 2", "1", "2"]
    assert (done.returncode, done.stderr) == (5, "")


def test_windows_line_endings_are_named(tmp_path):
    done = run_script(tmp_path, "#!/bin/bash\r\ntouch ran\r\n")
    assert done.returncode == 2 and "line endings" in done.stderr and not list(tmp_path.glob("ran*"))


def test_a_loop_over_ranks_with_a_rank_table_is_one_job(tmp_path):
    (tmp_path / "hccl.json").write_text('{"server_list": [{"server_id": "10.0.0.1"}]}')
    (tmp_path / "train.py").write_text(
        "from mindspore import Tensor, communication, ops\n"
        "communication.init()\n"
        "print('sum', ops.AllReduce()(Tensor(communication.get_rank() + 1.0)).item())\n"
    )
    script = """
        export RANK_SIZE=2 RANK_TABLE_FILE=$(pwd)/hccl.json SPORAX_TIMEOUT=300
        for ((i = 0; i < RANK_SIZE; i++)); do
            mkdir rank$i && cp train.py rank$i
            (cd rank$i && RANK_ID=$i DEVICE_ID=$i python train.py &> log) &
        done
        wait
        cat rank*/log
    """
    output = run_script(tmp_path, script).stdout
    assert output.count("sum 3.0") == 2, output


@pytest.mark.parametrize("machines", [1, 2])
def test_a_rank_table_never_makes_a_job_listen_beyond_loopback(machines, tmp_path, monkeypatch):
    table = tmp_path / "hccl.json"
    table.write_text('{"server_list": [' + ",".join(['{"server_id": "10.0.0.1"}'] * machines) + "]}", "utf-8-sig")
    for name, value in {"RANK_SIZE": "2", "RANK_ID": "1", "RANK_TABLE_FILE": str(table)}.items():
        monkeypatch.setenv(name, value)
    if machines == 1:
        assert job.find_place().host == "127.0.0.1"
    else:
        with pytest.raises(RuntimeError, match="SPORAX_COORDINATOR"):
            job.find_place()


def test_mpirun_gives_open_mpis_variables_and_files(tmp_path):
    options = "--allow-run-as-root -n 2 --mca a b -x NAME=x --merge-stderr-to-stdout --output-filename"
    show = "echo $OMPI_COMM_WORLD_RANK $RANK_SIZE $NAME ${SPORAX_COORDINATOR%:*} >&2"
    assert other_launchers.main("mpirun", *options.split(), str(tmp_path), "sh", "-c", show) == 0
    logs = [(tmp_path / f"1/rank.{rank}/stdout").read_text() for rank in range(2)]
    assert logs == ["0 2 x 127.0.0.1\n", "1 2 x 127.0.0.1\n"]


def test_msrun_leaves_its_workers_writing_their_logs(tmp_path):
    show = "echo $MS_NODE_ID $MS_WORKER_NUM $MS_SCHED_HOST"
    assert other_launchers.main("msrun", "--worker_num=2", f"--log_dir={tmp_path}", "sh", "-c", show) == 0
    expected = ["0 2 127.0.0.1\n", "1 2 127.0.0.1\n"]
    for _ in range(3000):
        if (logs := [path.read_text() for path in sorted(tmp_path.glob("worker_*.log"))]) == expected:
            break
        time.sleep(0.1)
    assert logs == expected


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("mpirun -n 2 --hostfile hosts sh", "one machine"),
        ("mpirun -n 2 no-such-program", "no-such-program"),
        ("mpirun -n 0 sh", "at least 1"),
        ("msrun --worker_num=4 --local_worker_num=2 a.py", "--node_rank"),
        ("msrun --worker_num=3 --local_worker_num=2 a.py", "multiple"),
    ],
)
def test_bad_options_start_nothing(command, message, capsys):
    assert other_launchers.main(*command.split()) == 2
    assert message in capsys.readouterr().err
