"""Both stamp writers, and the recipe in the docs, write the lines that the format asks for."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from latencyd.game import INCLUDE_DIR

THREADS, FRAMES = 4, 3000
C_MAIN = """
#include "latencyd_stamps.h"
#include <pthread.h>
void other_file(uint64_t frame);
static void *play(void *first) {
    for (uint64_t frame = (uintptr_t)first; frame < (uintptr_t)first + 3000; frame++) {
        latencyd_stamp(frame, "sim_start");
        other_file(frame);
        latencyd_end_frame();
    }
    latencyd_flush();
    return 0;
}
int main(void) {
    pthread_t threads[4];
    for (uintptr_t n = 0; n < 4; n++) pthread_create(threads + n, 0, play, (void *)(n * 3000));
    for (int n = 0; n < 4; n++) pthread_join(threads[n], 0);
    latencyd_stamp_detail(0, "mark", "two\\nlines");
    return 0;
}
"""
C_OTHER = """
#include "latencyd_stamps.h"
void other_file(uint64_t frame) { latencyd_stamp_serial(frame, (uint32_t)frame + 5); }
"""
PYTHON = """
import threading
from latencyd.game import Stamps
stamps = Stamps()
def play(first):
    for frame in range(first, first + 3000):
        stamps.stamp(frame, "sim_start")
        stamps.stamp(frame, "present_start", frame + 5)
        stamps.end_frame()
threads = [threading.Thread(target=play, args=[n * 3000]) for n in range(4)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
stamps.stamp(0, "mark", "two\\nlines")
"""


@pytest.fixture(params=["python", "cc -std=c99 -x c", "c++ -std=c++11 -x c++"])
def program(request, tmp_path):
    if request.param == "python":
        return [sys.executable, "-c", PYTHON]
    (tmp_path / "main").write_text(C_MAIN)
    (tmp_path / "other").write_text(C_OTHER)
    strict = ["-O2", "-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror", "-pthread"]
    command = [*request.param.split(), *strict, f"-I{INCLUDE_DIR}", "main", "other", "-o", "game"]
    subprocess.run(command, cwd=tmp_path, check=True)
    return [tmp_path / "game"]


def written_by(command, file):
    before = time.monotonic_ns()
    subprocess.run(command, env=os.environ | {"LATENCYD_STAMPS": str(file)}, check=True)
    lines = [line.split(" ", 1) for line in file.read_text().splitlines()]
    after = time.monotonic_ns()
    assert all(before < int(time_ns) < after for time_ns, _ in lines)
    return sorted(rest for _, rest in lines)


def test_threads_append_whole_lines(program, tmp_path):
    frames = range(THREADS * FRAMES)
    expected = [f"{n} sim_start" for n in frames] + [f"{n} present_start {n + 5}" for n in frames]
    assert written_by(program, tmp_path / "stamps") == sorted([*expected, "0 mark two lines"])


def test_without_the_variable_nothing_is_written(program, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    done = subprocess.run(program, cwd=empty, capture_output=True, check=True)
    assert (done.stdout, done.stderr, list(empty.iterdir())) == (b"", b"", [])


def test_a_full_disk_does_not_stop_the_game(program):
    assert (
        subprocess.run(program, env=os.environ | {"LATENCYD_STAMPS": "/dev/full"}).returncode == 0
    )


def test_the_recipe_for_other_languages(tmp_path):
    docs = (Path(__file__).parents[2] / "docs/stamps.md").read_text()
    recipe = re.search(r"```perl\n(.*?)```", docs, re.DOTALL)[1]
    assert len(recipe.splitlines()) <= 10
    use = 'stamp(7, "input", "key"); stamp(7, "sim_start"); end_frame();'
    assert written_by(["perl", "-e", recipe + use], tmp_path / "s") == [
        "7 input key",
        "7 sim_start",
    ]
