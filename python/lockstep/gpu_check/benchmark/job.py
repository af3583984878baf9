"""A training job without an end, lockstep's or PyTorch's, that is timed by the steps that it logs."""

import json
import math
import signal
import threading
import time
from collections.abc import Callable, Sequence

from lockstep.gpu_check.process import Json, Process
from lockstep.gpu_check.task import POLL_S, CheckFailed, Task

# A lap is the steps between two lines of the log.
WARM_UP_LAPS = 3
FEWEST_LAPS = 3
MOST_LAPS = 10
ENOUGH_MS = 6000


class Job:
    def __init__(self, task: Task, command: Sequence[object], config: Json) -> None:
        folder = task.new_folder()
        (folder / "config.json").write_text(json.dumps(config | {"run_dir": str(folder / "run")}))
        self.process = Process(task, [*command, folder / "config.json"], folder)
        self._lap_steps: int = config["train"]["log_every"]
        self._lock = threading.Lock()
        self._has_turn = False

    def laps(self) -> list[Json]:
        return [event for event in self.process.events("step") if event["step"] % self._lap_steps == 0]

    def pause(self) -> None:
        self.process.send(signal.SIGSTOP)

    def pause_when_ready(self) -> None:
        """Lets it compile its plans now, and then keeps it off the GPU until its turn."""

        def watch() -> None:
            while self.process.exit_code is None and not self.laps():
                time.sleep(POLL_S)
            with self._lock:
                if not self._has_turn:
                    self.pause()

        threading.Thread(target=watch, daemon=True).start()

    def wait_until(self, task: Task, condition: Callable[[], object]) -> None:
        task.wait_until(lambda: condition() or self.process.exit_code is not None, self._progress)
        if self.process.exit_code is not None:
            raise CheckFailed(self.process.story())
        for event in self.process.events("step"):
            if event["loss"] is None or not math.isfinite(event["loss"]):
                raise CheckFailed(f"the loss of step {event['step']} is not finite\n{self.process.output()}")

    def first_step(self, task: Task) -> Json:
        self.wait_until(task, lambda: self.process.events("step"))
        return self.process.events("step")[0]

    def take_turn(self, task: Task) -> list[float]:
        """Returns the milliseconds of a step in each lap that was timed."""
        # The lap under way spans the pause, and the next may be short by the work that was queued before it.
        first = max(WARM_UP_LAPS, len(self.laps()) + 2)
        with self._lock:
            self._has_turn = True
            self.process.send(signal.SIGCONT)

        def timed() -> list[float]:
            return [lap["step_ms"] for lap in self.laps()[first : first + MOST_LAPS]]

        def is_enough(step_ms: list[float]) -> bool:
            return len(step_ms) >= (FEWEST_LAPS if sum(step_ms) * self._lap_steps >= ENOUGH_MS else MOST_LAPS)

        self.wait_until(task, lambda: is_enough(timed()))
        return timed()

    def common_lap(self) -> Json:
        """The last lap that every timed job has reached, at which their losses can be compared."""
        return self.laps()[WARM_UP_LAPS + FEWEST_LAPS - 1]

    def _progress(self) -> str:
        steps = self.process.events("step")
        where = f"it has reached step {steps[-1]['step']}" if steps else "it has not finished its first steps"
        return f"{where}\n{self.process.output()}"
