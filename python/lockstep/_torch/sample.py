"""What PyTorch computes for the sample batch, and how closely a correct program must follow it."""

import math
from dataclasses import dataclass, replace

from lockstep._torch.passes import Pass, Result, Sketch, run

# The weights are moved by many times their rounding error, both ways. That shows how much each tensor magnifies
# rounding, also where a ReLU's input is so near 0 that its sign is a matter of luck.
JITTER = 1e-5
SAFETY = 4
RELATIVE = 1e-3
CHAOTIC = 0.1


@dataclass(frozen=True)
class Expected:
    sketch: Sketch
    jitter: float  # How far the sketch moved with the weights.
    floor: float  # The rounding error of a sum whose terms cancel.

    def tolerance(self) -> float:
        """For other kernels than PyTorch's."""
        norm, margin = self.sketch.norm(), SAFETY * self.jitter
        if self.jitter < norm / 2:
            # Short of pure noise, a large effect comes from ReLUs that flip, and rounding flips far fewer of them.
            margin = min(margin, 1.5 * self.jitter + norm / 50)
        return RELATIVE * norm + margin + self.floor

    def strict_tolerance(self) -> float:
        """For a gradient, after a forward pass that gave the same bits."""
        return JITTER * self.sketch.norm() + min(self.jitter, RELATIVE * self.sketch.norm()) + self.floor


@dataclass(frozen=True)
class Sample:
    plan: Pass
    result: Result
    outputs: dict[str, Expected]
    gradients: dict[str, Expected]
    buffers: dict[str, Expected]

    def is_chaotic(self) -> bool:
        """Whether rounding decides the results, so that two correct programs need not agree at all."""
        outputs = self.outputs.values()
        return sum(one.jitter for one in outputs) > CHAOTIC * sum(one.sketch.norm() for one in outputs)


def take_sample(plan: Pass, result: Result) -> Sample:
    """Leaves out what is not finite."""
    moved = [run(replace(plan, jitter=jitter)) for jitter in (JITTER, -JITTER)]
    return Sample(
        plan,
        result,
        outputs=_expect(result.outputs, [one.outputs for one in moved]),
        gradients=_expect(result.gradients, [one.gradients for one in moved]),
        buffers=_expect(result.buffers, [one.buffers for one in moved]),
    )


def _expect(sketches: dict[str, Sketch], moved: list[dict[str, Sketch]]) -> dict[str, Expected]:
    jitters = {name: [one.distance(other.get(name, one)) for other in moved] for name, one in sketches.items()}
    finite = {name: one for name, one in sketches.items() if one.elements and math.isfinite(sum(jitters[name]))}
    typical = max((one.norm() / math.sqrt(one.elements) for one in finite.values()), default=0)
    expected = {}
    for name, one in finite.items():
        jitter = max(jitters[name])
        # Such as the gradient of a bias before a batch norm, which would be 0 without rounding.
        is_noise = jitter >= one.norm() / 10
        floor = (1e-3 if is_noise else 1e-6) * typical * math.sqrt(one.elements)
        expected[name] = Expected(one, jitter, floor)
    return expected
