import os
import signal
import threading
import time
from contextlib import closing

import psutil
from support import wait_for

from evolbrian.errors import BackendError, SettingError, check_integer
from evolbrian.explorer.calculator import Calculator, Job


def test_slow_jobs_run_apart_give_way_and_outlive_their_process():
    def job(function, *arguments):
        return Job(function, arguments, arguments)

    arrived = threading.Event()
    with closing(Calculator()) as calculator:
        calculator.wish(arrived.set, [job(os.getpid)])
        assert arrived.wait(60)
        worker = calculator.known(job(os.getpid))
        assert worker != os.getpid()

        calculator.wish(arrived.set, [job(time.sleep, 3600)])
        wait_for(lambda: calculator._lanes["diagrams"]._running)
        calculator.wish(arrived.set, [])
        assert calculator.result(job(abs, -2)) == 2
        assert isinstance(calculator.result(job(check_integer, "n", -1)), SettingError)
        assert "ValueError" in str(calculator.result(job(int, "x")))
        assert psutil.pid_exists(worker)

        assert isinstance(calculator.result(job(os.kill, worker, signal.SIGKILL)), BackendError)
        worker = calculator.result(Job(os.getpid, "again", ()))
    assert not psutil.pid_exists(worker)
