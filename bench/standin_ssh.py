"""Stand-ins for ssh and sshd, for the hosts that `bench.hosts` makes. They check no key.

They talk over those hosts' network, so the client fails or hangs where the real one would: a host without an sshd
refuses it, a frozen one never replies, and one that is cut off cannot be reached.

    standin_ssh.py sshd ADDRESS                                  serves until its standard input ends
    standin_ssh.py ssh HOSTS_JSON [OPTIONS] [USER@]HOST COMMAND  reaches only the hosts in that table
"""

import getopt
import json
import os
import select
import signal
import socket
import sys
from typing import NoReturn

PORT = 22
SSH_OPTIONS = "46nqTxF:i:l:o:p:"
# By these, a test finds the processes of its job and their files.
SENT_VARIABLES = ("LOCKSTEP_TEST_JOB", "TMPDIR")


def run_session(connection: socket.socket) -> None:
    """Replies with lines of [1 or 2, text] for what the command prints, and then [0, exit code]."""
    request = json.loads(connection.makefile().readline())
    pipes = {1: os.pipe(), 2: os.pipe()}
    streams = [(os.POSIX_SPAWN_DUP2, ends[1], stream) for stream, ends in pipes.items()]
    shell = os.posix_spawn(
        "/bin/sh",
        ["sh", "-c", f"exec </dev/null; {request['command']}"],
        os.environ | request["variables"],
        file_actions=streams,
        setsid=True,
        setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],
    )
    open_pipes = {ends[0]: stream for stream, ends in pipes.items()}
    for _, writing_end in pipes.values():
        os.close(writing_end)
    while open_pipes:
        for pipe in select.select(list(open_pipes), [], [])[0]:
            if text := os.read(pipe, 1 << 16):
                connection.sendall(json.dumps([open_pipes[pipe], text.decode("latin-1")]).encode() + b"\n")
            else:
                del open_pipes[pipe]
    code = os.waitstatus_to_exitcode(os.waitpid(shell, 0)[1])
    connection.sendall(json.dumps([0, code if code >= 0 else 255]).encode() + b"\n")


def sshd(address: str) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.create_server((address, PORT)) as server:
        print("ready", flush=True)
        while sys.stdin not in select.select([server, sys.stdin], [], [])[0]:
            with server.accept()[0] as connection:
                if os.fork() == 0:
                    try:
                        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                        server.close()
                        run_session(connection)
                    finally:
                        os._exit(0)


def give_up(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(255)


def ssh(addresses: dict[str, str], arguments: list[str]) -> NoReturn:
    options, (destination, *rest) = getopt.getopt(arguments, SSH_OPTIONS)
    later_options, command = getopt.getopt(rest, SSH_OPTIONS)
    options += later_options
    user, _, host = destination.rpartition("@")
    port = int(dict(options).get("-p", PORT))
    if host not in addresses:
        give_up(f"ssh: Could not resolve hostname {host}: Name or service not known")
    if dict(options).get("-l", user) not in ("", "root"):
        give_up(f"{destination}: Permission denied (publickey).")
    variables = {name: os.environ[name] for name in SENT_VARIABLES if name in os.environ}
    with socket.socket() as connection:
        try:
            connection.connect((addresses[host], port))
            connection.sendall(json.dumps({"command": " ".join(command), "variables": variables}).encode() + b"\n")
            for stream, content in map(json.loads, connection.makefile()):
                if stream == 0:
                    sys.exit(content)
                os.write(stream, content.encode("latin-1"))
        except OSError as error:
            give_up(f"ssh: connect to host {host} port {port}: {error.strerror}")
    give_up(f"Connection to {host} closed by remote host.")


if __name__ == "__main__":
    if sys.argv[1] == "sshd":
        sshd(sys.argv[2])
    else:
        ssh(json.loads(sys.argv[2]), sys.argv[3:])
