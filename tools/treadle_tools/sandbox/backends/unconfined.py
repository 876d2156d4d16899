"""No sandbox. A command still can't outlive its time-out, or Treadle."""

from treadle_tools.sandbox.backend import Backend, ProcessTree
from treadle_tools.sandbox.policy import Policy


class Unconfined(Backend):
    name = "none"
    weaker = "Commands run with no sandbox, and can reach all that you can. Leave out --sandbox none to confine them."
    protects = False

    def spawn(self, policy: Policy, argv: list[str], env: dict[str, str], stdin: int, output: int) -> ProcessTree:
        return self._launcher.run({"argv": argv, "env": env, "cwd": str(policy.real(policy.root))}, stdin, output)
