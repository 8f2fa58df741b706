"""A running `pmud view`."""

import re

from . import host
from .daemon import Daemon
from .service import Service


class View(Daemon):
    def __init__(self, path, *arguments, program=host.PMUD, wrapper=(), **options):
        arguments = arguments or ("--listen", "127.0.0.1:0")
        Service.__init__(self, [*wrapper, program, "view", path, *arguments], **options)

    def find_port(self):
        match = re.search(r"^http://\S+:(\d+)/$", self.log, re.MULTILINE)
        return match and int(match[1])
