"""A PostgreSQL server of one's own, on loopback, for the tests and the benchmark."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

USER, PASSWORD = "ann", "hunter2xyzzy"


def find_programs():
    """The folder of the server's programs. Debian keeps it off the PATH."""
    on_path = [Path(found).resolve() for found in [shutil.which("initdb")] if found]
    every = [*on_path, *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    return next((each.parent for each in every if each.with_name("postgres").exists()), None)


class Server:
    """Runs for the length of a `with` block, and leaves nothing behind."""

    def __init__(self, **settings):
        self.programs, self.settings = find_programs(), settings
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        # PostgreSQL refuses to run as root.
        nobody = pwd.getpwnam("nobody")
        owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self._owner = owner if os.geteuid() == 0 else {}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="neurotab-postgres-"))
        if self._owner:
            os.chown(self.folder, self._owner["user"], self._owner["group"])
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        options = f"-D data -U {USER} -A scram-sha-256 --pwfile password -E UTF8 --locale C -N"
        subprocess.run(
            [self.programs / "initdb", *options.split()],
            cwd=self.folder,
            check=True,
            stdout=subprocess.DEVNULL,
            **self._owner,
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.folder)

    def start(self):
        own = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
        settings = [f"--{name}={value}" for name, value in (own | self.settings).items()]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [self.programs / "postgres", "-D", "data", *settings],
                cwd=self.folder,
                stderr=log,
                **self._owner,
            )
        is_ready = [self.programs / "pg_isready", "-q", "-d", self.url()]
        while subprocess.run(is_ready).returncode:
            if self.process.poll() is not None:
                raise RuntimeError((self.folder / "log").read_text())
            time.sleep(0.05)

    def kill(self):
        """As a power cut would, with no word to any client."""
        server = psutil.Process(self.process.pid)
        server.suspend()
        children = server.children(recursive=True)
        for each in children:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        # They must be collected by their parent, or their ids would still hold the folder's lock.
        server.resume()
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def url(self, database="postgres"):
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def psql(self, sql, database="postgres", text=None):
        """Run SQL through PostgreSQL's own client, and return what it prints as CSV."""
        ran = subprocess.run(
            [self.programs / "psql", "-Xq", "--csv", "-d", self.url(database), "-c", sql],
            input=text,
            capture_output=True,
            encoding="utf-8",
            env=os.environ | {"PGCLIENTENCODING": "utf8"},
        )
        if ran.returncode:
            raise RuntimeError(ran.stderr)
        return ran.stdout
