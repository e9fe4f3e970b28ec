"""What every fit adds to Lightning's trainer."""

import signal
import sys
import threading
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Callback, ProgressBar
from tqdm import tqdm


class FitProgress(ProgressBar):
    """One bar for the whole fit, since epochs may last only a moment."""

    _bar: tqdm | None = None

    def disable(self) -> None:
        """Lightning calls this in all processes but the first, which alone makes a bar."""

    def on_train_start(self, trainer: Trainer, *_: Any) -> None:
        if trainer.is_global_zero:
            steps = {"total": trainer.estimated_stepping_batches, "initial": trainer.global_step}
            self._bar = tqdm(desc="Training", unit="step", leave=False, **steps)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if self._bar is not None:
            self._bar.update(trainer.global_step - self._bar.n)

    def on_train_end(self, *_: Any) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()


class ExitOnSigterm(Callback):
    """Ends the process at once with status 143, where Lightning would end it later with 0.

    The last finished epoch is on disk, so there is nothing to wait for.
    """

    def setup(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self._earlier = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, *_: Any) -> None:
        def stop(number: int, frame: Any) -> None:
            if callable(self._earlier):
                self._earlier(number, frame)
            sys.exit(128 + number)

        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, stop)  # Lightning restores the earlier one

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        if isinstance(exception, SystemExit | KeyboardInterrupt):
            # Lightning answers the death of a worker on its list by killing this process.
            workers = getattr(trainer.strategy.launcher, "procs", [])
            while workers:
                workers.pop().kill()
