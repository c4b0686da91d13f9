"""Runs a PyFlink script for drey.Python, which writes its request to standard input as one line of JSON."""

import functools
import importlib.metadata
import json
import os
import runpy
import sys
import threading
import traceback


def report_failure(message: str) -> None:
    print("\ndrey-failure: " + message, flush=True)
    os._exit(1)


def exit_with_job_manager() -> None:
    os.read(0, 1)
    os._exit(1)


def check_versions(flink_version: str, wheel_version: str) -> None:
    python_version = f"{sys.version_info.major}.{sys.version_info.minor}"
    try:
        installed = importlib.metadata.version("apache-flink")
    except importlib.metadata.PackageNotFoundError:
        installed = "none"
    if installed.split(".")[:2] != flink_version.split(".")[:2]:
        report_failure(
            f"the version of apache-flink in {sys.executable} is {installed}, expected {flink_version}; "
            f"run pip install apache-flink=={flink_version} there, or name another interpreter or environment"
        )
    if wheel_version not in ("", python_version):
        report_failure(
            f"the requirements were downloaded for Python {wheel_version}, and {sys.executable} is {python_version}; "
            f"name the interpreter by its version, as python{python_version}"
        )


def run_script(token: str, arguments: list[str]) -> None:
    from pyflink import java_gateway

    # Py4J then also requires the token on the port for calls from Java to Python.
    java_gateway.GatewayParameters = functools.partial(java_gateway.GatewayParameters, auth_token=token)
    sys.argv = arguments
    script = os.path.abspath(arguments[0])
    try:
        runpy.run_path(script, run_name="__main__")
    except Exception as error:
        traceback.print_exc()
        directory = os.path.dirname(script)
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(directory)]
        location = "".join(f"{os.path.relpath(frame.filename, directory)}:{frame.lineno}: " for frame in frames[-1:])
        report_failure(f"{location}{type(error).__name__}: {error}")


if __name__ == "__main__":
    request = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=exit_with_job_manager, daemon=True).start()
    check_versions(request["flinkVersion"], request["wheelVersion"])
    run_script(request["token"], request["arguments"])
