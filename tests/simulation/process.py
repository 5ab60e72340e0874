"""A leader's process: it can crash or freeze between any two of its effects."""


class Crash(BaseException):
    pass


class Process:
    def __init__(self, world, name):
        self.name = name
        self.alive = True
        self.frozen = False
        self.cut_off_until = 0.0
        self.altered = None
        """The kind of change that its resume makes to each step, until that is stored."""
        self.options = None
        self.intervened = []
        """The node and the verb, if it resumes the job for an intervention."""
        self.on_news = lambda: None
        self.on_silence = lambda: None
        self._world = world
        self._held = []

    def crash_point(self):
        world = self._world
        if world.fault("crash"):
            raise Crash
        if not self.frozen and world.fault("freeze"):
            self.frozen = True
            self.on_silence()
            world.after(world.random.uniform(1, 60), self._thaw)

    def send(self, lane, task, *arguments):
        """An effect, which an adapter's thread may or may not get out before a crash."""
        self.crash_point()
        self.send_quietly(lane, task, *arguments)

    def send_quietly(self, lane, task, *arguments):
        if self.frozen:
            self._held.append((self.send_quietly, (lane, task, *arguments)))
        else:
            self._world.in_order((self.name, lane), self._arrive, task, arguments)

    def receive(self, task, *arguments):
        if self.frozen:
            self._held.append((self.receive, (task, *arguments)))
        elif self.alive:
            task(*arguments)
            self.on_news()

    def _arrive(self, task, arguments):
        if self.alive or self._world.random.random() < 0.5:
            task(*arguments)

    def _thaw(self):
        self.frozen = False
        held, self._held = self._held, []
        for task, arguments in held if self.alive else ():
            task(*arguments)
        self.on_news()
