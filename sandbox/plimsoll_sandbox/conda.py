"""Installs conda-forge packages: `python -m plimsoll_sandbox.conda PREFIX SPEC...`.

It is a process of its own because rattler's threads can crash Python as it exits.
"""

import asyncio
import os
import sys

import rattler


async def install(prefix: str, *specs: str) -> None:
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    try:
        asyncio.run(install(*sys.argv[1:]))
    except KeyboardInterrupt:
        os._exit(1)
    except Exception as error:  # rattler's errors share no narrower base class
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
