"""Where the truth comes from on hardware: the file, a reference sweep, or a set-up function."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from sdrsearch.engine.user_code import load_named, users_code
from sdrsearch.errors import InputError
from sdrsearch.files import Strict
from sdrsearch.jobs.trials.model import Chance
from sdrsearch.runs.journal import Record

Truth = TypeVar("Truth")


class TruthSettings(Strict):
    setup: str | None = None
    """`function(trial, rng, settings)`, which may move the source and say where it is."""
    reference: bool = False


class Rounds(Generic[Truth]):
    """Sets the bench up once for each trial, which every policy then meets in the same state."""

    def __init__(
        self,
        given: TruthSettings,
        stated: Truth | None,
        settings: Record,
        read: Callable[[Any], Truth],
        sweep: Callable[[Chance], Truth],
    ) -> None:
        if stated is not None and given.reference:
            raise InputError("[truth] states the truth and asks for a reference; keep one")
        if stated is None and not given.reference and not given.setup:
            raise InputError(
                "trials on hardware need [truth]: where the source is, `reference = true`, "
                'or `setup = "file.py:function"`; for random scenes, name no radio or array'
            )
        self._given, self._stated, self._settings = given, stated, settings
        self._read, self._sweep = read, sweep
        self._setup = load_named(given.setup) if given.setup else None
        self._latest: tuple[Chance, Truth] | None = None

    def truth(self, chance: Chance) -> Truth:
        if self._latest is None or self._latest[0] != chance:
            self._latest = chance, self._arrange(chance)
        return self._latest[1]

    def _arrange(self, chance: Chance) -> Truth:
        said = None
        if self._setup:
            with users_code(f"the set-up function {self._given.setup}"):
                said = self._setup(chance.trial, chance.scene(), dict(self._settings))
        if self._given.reference:
            return self._sweep(chance)
        if said is not None:
            with users_code(f"reading what {self._given.setup} returned, {said!r:.60},"):
                return self._read(said)
        if self._stated is None:
            raise InputError(
                f"{self._given.setup} returned nothing; return where the source is, "
                "or add `reference = true` to [truth]"
            )
        return self._stated
