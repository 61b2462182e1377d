"""Trials of beam alignment, on random simulated scenes or on an array."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from sdrsearch.beams.policies import policy_named
from sdrsearch.errors import InputError, RadioError
from sdrsearch.files import Strict, validate
from sdrsearch.jobs.align import align
from sdrsearch.jobs.align.options import AlignOptions
from sdrsearch.jobs.radios import RadioOptions
from sdrsearch.jobs.trials.model import Chance, Model, Outcome, outcome
from sdrsearch.jobs.trials.study import table_or_file
from sdrsearch.jobs.trials.truth import Rounds, TruthSettings
from sdrsearch.runs.journal import Record
from sdrsearch_sim.array_scene import ArrayScene, SignalPath


class BeamSettings(Strict):
    """Other keys are the options of `sdrsearch.align`."""

    model_config = ConfigDict(extra="allow")

    array: str | None = None
    scene: Record | Path = Field(default_factory=dict)
    snr_db: float | None = Field(None, ge=-100, le=100)
    """Of the scene's first path. A scene with no path gets one, at a random angle."""


class BeamTruth(TruthSettings):
    angle_deg: float | None = None
    beam: int | None = None
    tolerance_deg: float = Field(3.0, ge=0)
    tolerance_beams: int = Field(0, ge=0)


@dataclass(frozen=True)
class _Source:
    angle_deg: float | None = None
    beam: int | None = None


class Beams(Model):
    cost = "pilots"

    def __init__(self, settings: Record, truth: Record) -> None:
        given = validate(BeamSettings, settings, "[settings]")
        self._options: dict[str, Any] = dict(given.model_extra or {})
        own = {key: v for key, v in self._options.items() if key not in RadioOptions.model_fields}
        validate(AlignOptions, own, "[settings]")
        self._rounds: Rounds[_Source] | None = None
        self._array: str | ArrayScene
        if given.array is None:
            super().__init__(settings, truth)
            self._array = _scene_of(given)
            return
        if stray := given.model_fields_set & {"scene", "snr_db"}:
            raise InputError(f"{min(stray)} is for simulated scenes; remove it, or remove array")
        self._array, self.one_at_a_time = given.array, True
        self._truth = told = validate(BeamTruth, truth, "[truth]")
        stated = _Source(told.angle_deg, told.beam)
        self._rounds = Rounds(
            told, None if stated == _Source() else stated, settings, _said, self._reference
        )

    def check(self, policy: str) -> None:
        policy_named(policy)

    def _reference(self, chance: Chance) -> _Source:
        unlimited: dict[str, Any] = self._options | {"pilots": None, "max_time": None}
        found = align(
            self._array, policy="exhaustive", seed=chance.policy_seed(), save=False, **unlimited
        )
        if found.status == "none":
            raise RadioError("the reference sweep heard no signal; check that the source is on")
        return _Source(found.angle_deg)

    def run(self, policy: str, chance: Chance) -> Outcome:
        source = self._rounds.truth(chance) if self._rounds else None
        seed = chance.policy_seed()
        result = align(self._array, policy=policy, seed=seed, save=False, **self._options)
        others = {"radio_time_s": result.radio_time_s}
        if result.true_loss_db is not None:
            others["loss_db"] = result.true_loss_db
        if result.status == "none":
            right = False
        elif source is None:
            right = others["loss_db"] <= result.loss_db
        elif source.angle_deg is not None:
            right = abs(result.angle_deg - source.angle_deg) <= self._truth.tolerance_deg
        elif result.beam is None or source.beam is None:
            raise InputError("[truth] gives a beam, but this array has no codebook; give angle_deg")
        else:
            right = abs(result.beam - source.beam) <= self._truth.tolerance_beams
        # With a fixed number of pilots, the best guess at the end is the answer.
        done = result.status != "undecided" or "pilots" in self._options
        return outcome(result.pilots, right, done, **others)


def _said(value: Any) -> _Source:
    return _Source(**value) if isinstance(value, dict) else _Source(float(value))


def _scene_of(given: BeamSettings) -> ArrayScene:
    scene = table_or_file(ArrayScene, given.scene)
    for end in filter(None, (scene.array, scene.transmit)):
        end.geometry()  # refuses an impossible array before the first trial
    first, *others = scene.paths or [SignalPath()]
    if given.snr_db is not None:
        first = first.model_copy(update={"snr_db": given.snr_db})
    return scene.model_copy(update={"paths": [first, *others]})
