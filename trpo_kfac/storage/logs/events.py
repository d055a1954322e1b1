"""TensorBoard events: a view of progress.csv, written afresh from it whenever a run starts or resumes."""

import math
import time
from pathlib import Path
from typing import Mapping, Optional, Sequence

from trpo_kfac.messages.quiet import silenced

with silenced():
    from tensorboardX.proto.event_pb2 import Event, SessionLog
    from tensorboardX.record_writer import RecordWriter

_SUFFIX = "trpo_kfac"


class EventFile:
    """Writes in the caller's thread, so that a full disk is an error here and not a hang in a background queue."""

    def __init__(self, run: Path, start_time: float) -> None:
        for earlier in run.glob(f"events.out.tfevents.*.{_SUFFIX}"):
            earlier.unlink()
        self._start_time = start_time
        self._writer = RecordWriter(str(run.resolve() / f"events.out.tfevents.{time.time():.6f}.{_SUFFIX}"))
        self._writer.write(Event(wall_time=start_time, file_version="brain.Event:2").SerializeToString())
        # A TensorBoard that is running has read the earlier file. This makes it drop what it has, from step 0 on.
        restart = Event(wall_time=start_time, step=0, session_log=SessionLog(status=SessionLog.START))
        self._writer.write(restart.SerializeToString())

    def add(self, row: Mapping[str, float], only: Optional[Sequence[str]] = None) -> None:
        event = Event(wall_time=self._start_time + row.get("elapsed", 0), step=int(row["timesteps"]))
        for name, value in row.items():
            if math.isfinite(value) and (only is None or name in only):
                event.summary.value.add(tag=name, simple_value=max(-3e38, min(value, 3e38)))
        self._writer.write(event.SerializeToString())
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
