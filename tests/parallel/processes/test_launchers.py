"""What a launcher and a process make of their options and their environment, before any job starts."""

import socket

import pytest
from mindspore import communication

from sporax._src.cli.main import main
from sporax._src.parallel import job

MPI = {"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "3", "OMPI_COMM_WORLD_LOCAL_RANK": "1"}


@pytest.fixture
def export(monkeypatch):
    return lambda variables: [monkeypatch.setenv(*pair) for pair in variables.items()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-n 0", "at least 1"),
        ("-n 2 --nodes 2 --node-rank 0", "--coordinator"),
        ("-n 2 --nodes 2 --coordinator 127.0.0.1:9", "--node-rank"),
        ("-n 2 --node-rank 1", "from 0 to 0"),
        ("-n 2 --coordinator 127.0.0.1", "HOST:PORT"),
        ("-n 2 --coordinator 127.0.0.1:70000", "HOST:PORT"),
        ("-n 2 --timeout nan", "positive number of seconds"),
        ("-n 2 --timeout 0", "positive number of seconds"),
        ("-n 2 missing.py", "no such script"),
    ],
)
def test_bad_options_start_nothing(options, message, capsys):
    assert main(["launch", *options.split(), __file__]) == 2
    assert message in capsys.readouterr().err


def test_a_port_in_use_is_refused(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["launch", "-n", "2", "--coordinator", f"127.0.0.1:{taken.getsockname()[1]}", __file__]) == 2
    assert "cannot listen" in capsys.readouterr().err


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "localhost"])
def test_a_rank_finds_the_place_that_the_launcher_gave_it(host, export):
    place = job.Place(5, 8, 1, host, 29500)
    export(place.variables())
    assert job.find_place() == place


def test_mpirun_overrides_what_a_script_exported(export):
    export(MPI | {"RANK_SIZE": "8", "RANK_ID": "0", "SPORAX_COORDINATOR": "localhost:29500"})
    assert job.find_place() == job.Place(3, 4, 1, "localhost", 29500)


def test_mpirun_on_one_machine_stays_on_loopback(export):
    export(MPI | {"OMPI_COMM_WORLD_LOCAL_SIZE": "4"})
    assert job.find_place().host == "127.0.0.1"


@pytest.mark.parametrize(
    "variables",
    [
        {"RANK_SIZE": "8", "RANK_ID": "1"},
        {"RANK_SIZE": "2", "RANK_ID": "2", "SPORAX_COORDINATOR": "localhost:29500"},
        MPI | {"OMPI_COMM_WORLD_LOCAL_SIZE": "2"},
    ],
)
def test_a_rank_that_cannot_find_the_others_does_not_train_alone(variables, export):
    export(variables)
    with pytest.raises(RuntimeError, match="cannot find the other processes"):
        communication.init()


def test_rank_0_stands_for_the_scheduler_of_a_dynamic_cluster(export):
    export({"RANK_SIZE": "2", "RANK_ID": "1", "MS_SCHED_HOST": "127.0.0.1", "MS_SCHED_PORT": "8118"})
    export({"MS_ROLE": "MS_WORKER", "DEVICE_ID": "1"})
    assert job.find_place() == job.Place(1, 2, 1, "127.0.0.1", 8118)
    export({"MS_ROLE": "MS_SCHED"})
    with pytest.raises(SystemExit, match="0"):
        communication.init()
