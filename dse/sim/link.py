"""A link whose bandwidth is shared."""

import simpy


class SharedLink:
    """Serves all waiting transfers at once in equal shares, as a round-robin arbiter does.

    This costs a few events a transfer, where granting burst by burst would cost thousands.
    """

    def __init__(self, env: simpy.Environment) -> None:
        self._env = env
        self._cycles_left: dict[simpy.Event, float] = {}
        self._updated_at = env.now
        self._alarm: simpy.Event | None = None

    def serve(self, busy_cycles: float) -> simpy.Event:
        """Return an event that fires once the link has worked that long for this caller."""
        self._catch_up()
        served = self._env.event()
        self._cycles_left[served] = busy_cycles
        self._set_alarm()
        return served

    def _catch_up(self) -> None:
        for served in self._cycles_left:
            self._cycles_left[served] -= (self._env.now - self._updated_at) / len(self._cycles_left)
        self._updated_at = self._env.now

    def _set_alarm(self) -> None:
        if self._cycles_left:
            soonest = max(0.0, min(self._cycles_left.values()))
            self._alarm = self._env.timeout(soonest * len(self._cycles_left))
            self._alarm.callbacks.append(self._finish_one)

    def _finish_one(self, alarm: simpy.Event) -> None:
        if alarm is self._alarm:  # An alarm that a later arrival outdated does nothing.
            self._catch_up()
            served = min(self._cycles_left, key=self._cycles_left.__getitem__)
            del self._cycles_left[served]
            served.succeed()
            self._set_alarm()
