import pytest

from support import run_python

SELF_PORTRAIT = """
import sys, __main__
print(sys.argv, sys.path[0], __name__, __file__, __package__, __main__.__dict__ is globals())
"""
POOL = """
import dataclasses, multiprocessing
@dataclasses.dataclass
class Result:
    on_heap: bool
def check(_):
    import support
    return Result(support.on_heap())
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.map(check, [0]), check(0))
"""


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return run_python("-m", "ndheap", "run", *arguments)


@pytest.mark.parametrize("program", [["my app/é.py"], ["my app"], ["-m", "tool"], ["-mtool"]])
@pytest.mark.parametrize("arguments", [[], ["--limit", "1", "-mx", "a b", "--", "-h"], ["--", "x"]])
def test_a_program_sees_what_python_would_show_it(tmp_path, program, arguments):
    (tmp_path / "my app").mkdir()
    for name in "my app/é.py", "my app/__main__.py", "tool.py":
        (tmp_path / name).write_text(SELF_PORTRAIT)
    result = run(*program, *arguments)
    assert (result.returncode, result.stdout) == (0, run_python(*program, *arguments).stdout)
    assert result.stderr.startswith("ndheap summary\nlive")


@pytest.mark.parametrize("code", ["raise SystemExit(3)", "def f():\n  1 / 0\nf()", "def", "pass"])
def test_a_program_ends_as_under_python(tmp_path, code):
    (tmp_path / "job.py").write_text(code)
    result, expected = run("job.py"), run_python("job.py")
    assert result.returncode == expected.returncode
    assert result.stderr.startswith(expected.stderr + "ndheap summary")


def test_a_script_saved_on_windows_runs(tmp_path):
    (tmp_path / "job.py").write_bytes("\ufeffif 1:\r\n  print(ord('é'))\r\n".encode())
    assert run("job.py").stdout == "233\n"


def test_the_program_and_its_workers_are_on_the_heap(tmp_path):
    (tmp_path / "job.py").write_text(POOL)
    result = run("job.py")
    assert result.stdout == "Result(on_heap=True) Result(on_heap=True)\n"
    assert result.stderr.count("ndheap summary") == 1


def test_a_program_can_set_numpys_variables_before_it_imports_numpy(tmp_path):
    (tmp_path / "job.py").write_text(
        "import importlib.util, sys\n"
        "print('numpy' in sys.modules, importlib.util.find_spec('numpy').name)\n"
        "import support\n"
        "print(support.on_heap())"
    )
    assert run("--limit", "none", "job.py").stdout == "False numpy\nTrue\n"


def test_the_summary_blames_the_limit(tmp_path):
    (tmp_path / "job.py").write_text("import numpy as np; np.empty(2**27)")
    result = run("--limit", "64MiB", "job.py")
    assert result.returncode == 1
    assert "MemoryError" in result.stderr
    assert "64.0 MiB; refusals: 1, the last for 1.0 GiB" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "expected a script"),
        (["absent.py"], "cannot open 'absent.py'"),
        (["-m", "absent"], "No module named absent"),
        (["--limit", "lots", "-m", "this"], "limit is 'lots'"),
    ],
)
def test_mistakes_are_named(arguments, message):
    result = run(*arguments)
    assert result.returncode != 0
    assert message in result.stderr
    assert "Traceback" not in result.stderr
