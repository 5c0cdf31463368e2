"""Finding Python, the exit status, and what the action can import."""

import sys

import pytest

from tests.startup.runner import TOKEN, posix_only


def test_no_python_is_a_warning(warm):
    (warm.bin / "python3").unlink()
    assert "needs Python 3.10 or newer" in warm.run().warning


def test_an_old_python_is_a_warning(warm):
    pretend = "import sys; sys.version_info = (3, 9, 18); exec(sys.argv[-1])"
    warm.set_program("python3", f'exec "{sys.executable}" -c "{pretend}" "$@"')
    warm.set_program("apt-get", "")
    warning = warm.run().warning
    assert "needs Python 3.10 or newer, and found only Python 3.9" in warning
    assert "container: node:24-bookworm" in warning
    assert "apt-get" not in warning, "It would install the same old Python."


@pytest.mark.parametrize(("installer", "remedy"), [("apk", "apk add python3"), ("dnf", "dnf install -y python3.12")])
def test_the_remedy_for_no_python_fits_the_image(warm, installer, remedy):
    (warm.bin / "python3").unlink()
    warm.set_program(installer, "")
    assert remedy in warm.run().warning


@posix_only
@pytest.mark.parametrize("entry", ["{workspace}", "{workspace}/.venv/bin", "{link}/.venv/bin", ".", "", ".venv/bin"])
def test_no_program_from_the_workspace_is_run(warm, entry):
    (warm.workspace / ".venv/bin").mkdir(parents=True)
    (warm.home / "link").symlink_to(warm.workspace)
    for name in ("python3", "git", ".venv/bin/python3", ".venv/bin/git"):
        warm.set_program(warm.workspace / name, f'echo ran >"{warm.temp}/intruder"')
    warm.set_main("import shutil; print(shutil.which('git'))")
    folder = entry.format(workspace=warm.workspace, link=warm.home / "link")
    assert warm.run(PATH=f"{folder}:{warm.bin}").printed == "None"
    assert not (warm.temp / "intruder").exists()


@pytest.mark.parametrize("name", ["python", "python3.12"])
def test_a_stub_named_python3_is_passed_over(warm, name):
    warm.set_program("python3", "echo 'Python was not found; run without arguments to install it.'; exit 49")
    warm.set_python(sys.executable, name)
    assert warm.run().printed == "ran"


@pytest.mark.parametrize(
    ("fail_on", "status"),
    [("error", 1), ("any", 1), (" Error\r\n", 1), ("\tANY ", 1), ("never", 0), ("budget", 0), ("", 0), ("many", 0)],
)
def test_fail_on_decides_the_status_of_a_failed_start(warm, fail_on, status):
    (warm.bin / "python3").unlink()
    step = warm.run(RUN_COST_FAIL_ON=fail_on)
    assert (step.status, step.outputs) == (status, "status=failed\n")


@pytest.mark.parametrize("status", [0, 1, 2, 3])
def test_the_actions_own_status_passes_through(warm, status):
    warm.set_main(f"return {status}")
    step = warm.run()
    assert step.status == status
    assert step.log == ""
    assert step.outputs == ""


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("import not_a_module", "No module named 'not_a_module'"),
        ("this is not Python at all", "SyntaxError"),
        ("raise ValueError('100%\\n::error::forged')", "100%25%0A::error::forged"),
        ("os._exit(0)", "exit status 0"),
        ("os._exit(1)", "exit status 1"),
        ("sys.exit(3)", "exit status 3"),
    ],
)
def test_a_crash_is_not_mistaken_for_a_status(warm, body, cause):
    warm.set_main(body)
    assert cause in warm.run().warning
    assert warm.run(RUN_COST_FAIL_ON="error").status == 1


@posix_only
def test_a_killed_process_leaves_the_job_green(warm):
    warm.set_main("os.kill(os.getpid(), 9)")
    step = warm.run()
    assert (step.status, step.outputs) == (0, "status=failed\n")
    assert step.log.count("::warning::run-cost was killed or crashed (exit status 137)") == 1


def test_a_crash_does_not_print_the_token(warm):
    warm.set_main("raise ValueError(os.environ['RUN_COST_TOKEN'])")
    step = warm.run()
    assert "ValueError: ***" in step.warning
    assert TOKEN not in step.log


def test_text_is_utf8_whatever_the_locale(warm):
    warm.set_main("print('≥ é')")
    assert warm.run(LC_ALL="C", PYTHONIOENCODING="cp1252").printed == "≥ é"


def test_the_workspace_cannot_shadow_a_module(cold):
    for name in ("requests", "pip", "hashlib", "runcost_action", "startup", "sitecustomize"):
        (cold.workspace / f"{name}.py").write_text("raise SystemExit('shadowed')")
    assert cold.run(PYTHONPATH=str(cold.workspace)).printed == "ran"


def test_the_runners_own_packages_are_out_of_reach(warm):
    warm.set_main("import pytest")
    assert "No module named 'pytest'" in warm.run().warning


def test_a_worker_can_import_from_the_inherited_path(warm):
    warm.set_main("""
        import subprocess
        work = "import sys; sys.path[:] = sys.argv[1:]; import msgspec, isal, runcost_action; print('worked')"
        subprocess.run([sys.executable, "-I", "-S", "-c", work, *sys.path], check=True)
    """)
    assert warm.run().printed == "worked"


def test_the_callers_job_is_left_as_it_was(cold):
    files = {name: str(cold.workspace / name) for name in ("GITHUB_ENV", "GITHUB_PATH")}
    action_before = sorted(cold.action.rglob("*"))
    assert cold.run(**files, PIP_CACHE_DIR="pip-cache", PIP_LOG="pip.log").printed == "ran"
    assert list(cold.workspace.iterdir()) == []
    assert sorted(cold.action.rglob("*")) == action_before
