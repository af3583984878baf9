"""What users set for Open MPI: hostfiles, the default one of Kubernetes' MPI operator, and interfaces to exclude."""

import re

import pytest

EXCLUDED = {"btl_tcp_if_exclude": "lo,docker0", "oob_tcp_if_exclude": "lo,docker0"}


def placement(job):
    return re.findall(r"^ranks? (\S+) on (\S+):", job.stdout, re.MULTILINE)


def excluding(lockstep, place, **others):
    """The variables of a user who has those settings there."""
    variables = {"NCCL_SOCKET_IFNAME": "^docker0", "PMIX_MCA_ptl_base_if_exclude": "docker0"}
    variables |= {"PRTE_MCA_prte_if_exclude": "docker0", "HOME": lockstep.folder}
    if place == "variables":
        return variables | {f"OMPI_MCA_{name}": value for name, value in (EXCLUDED | others).items()}
    (lockstep.folder / ".openmpi").mkdir()
    form = "{} = {}\n" if place == "file" else '--mca {} "{}"\n'
    lines = [form.format(name, value) for name, value in (EXCLUDED | others).items()]
    (lockstep.folder / ".openmpi/mca-params.conf").write_text("".join(lines))
    return variables


@pytest.mark.parametrize("place", ["variables", "file"])
def test_interfaces_to_exclude_do_not_disturb_a_job_on_one_host(lockstep, place):
    job = lockstep.train(lockstep.config(), ranks=2, launcher=True, env=excluding(lockstep, place))
    assert job.stderr == ""


@pytest.mark.parametrize("place", ["variables", "file", "file of flags"])
def test_interfaces_to_exclude_yield_to_the_flag_and_other_settings_stay(lockstep, cluster, place):
    env = excluding(lockstep, place, plm_rsh_agent=cluster.ssh, pml="ob1")
    flags = ["--host", "node-a,node-b", "--interface", "wire"]
    job = lockstep.train(lockstep.config(), launcher=flags, prefix=cluster.a.enter, env=env)
    assert placement(job) == [("0", "node-a"), ("1", "node-b")]
    assert job.stderr == ""


def test_a_hostfiles_users_and_ports_reach_ssh(lockstep, cluster):
    def train(last_line, exit_code):
        hostfile = lockstep.folder / "hosts"
        hostfile.write_text(f"node-a slots=0\nroot@node-c port=22 // first\n{last_line}\n")
        options = {"launcher": ["--hostfile", hostfile], "prefix": cluster.a.enter, "env": cluster.environment}
        return lockstep.train(lockstep.config(), exit_code=exit_code, **options)

    assert placement(train("10.0.0.2 max-slots = 2", 0)) == [("0", "node-c"), ("1-2", "node-b")]
    assert "port 2222: Connection refused" in train("node-b port=2222", 2).stderr
    assert "guest@node-b: Permission denied" in train("node-b username=guest", 2).stderr
