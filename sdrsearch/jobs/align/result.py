"""What `align` answers."""

from dataclasses import asdict, dataclass
from statistics import fmean

from sdrsearch.beams.result import Aim
from sdrsearch.jobs.align.events import Tracked
from sdrsearch.runs.journal import Record
from sdrsearch.units import format_seconds

_NEW_PATH_DEG = 5  # a search that finds the same path again is not worth a line


@dataclass(frozen=True, eq=False)
class AlignResult(Aim):
    """With status "none", the beam and angles are no more than the last guess."""

    status: str
    transmit: Aim | None
    probability: float
    loss_db: float
    snr_db: float
    pilots: int
    radio_time_s: float
    wall_time_s: float
    true_loss_db: float | None
    """Against the best beam, where a simulation or a recording knows it; the mean, for a track."""
    track: tuple[Tracked, ...] | None
    run: str | None

    def to_json(self) -> Record:
        aims = _aim_json(self) | {"transmit": self.transmit and _aim_json(self.transmit)}
        aims |= {"probability": round(self.probability, 5), "snr_db": round(self.snr_db, 1)}
        return {
            "status": self.status,
            **(dict.fromkeys(aims) if self.status == "none" else aims),
            "loss_db": self.loss_db,
            "true_loss_db": self.true_loss_db,
            "pilots": self.pilots,
            "radio_time_s": self.radio_time_s,
            "wall_time_s": self.wall_time_s,
            **({} if self.track is None else {"track": [asdict(step) for step in self.track]}),
            "run": self.run,
        }

    def describe(self) -> str:
        if self.status == "none":
            lines = ["No signal in any beam. Check that the source is on and in view."]
        else:
            lines = self._track_lines() if self.track else []
            label = {"found": "Best beam", "finished": "Last beam"}.get(self.status)
            lines.append(f"{label or 'Undecided. Best guess'}: {_aim_text(self)}")
            if self.transmit:
                lines.append(f"Transmit beam: {_aim_text(self.transmit)}")
            lines.append(
                f"Within {self.loss_db:g} dB of the best with probability "
                f"{min(self.probability, 0.9999):.4f}; SNR about {self.snr_db:.0f} dB."
            )
            if self.true_loss_db is not None:
                mean = " on average" if self.track else ""
                lines.append(f"It really loses {self.true_loss_db:.2f} dB{mean}.")
        lines.append(
            f"{self.pilots} pilots in {format_seconds(self.radio_time_s)} of radio time "
            f"({format_seconds(self.wall_time_s)} on the clock)."
        )
        return "\n".join([*lines, *([f"Stored in {self.run}"] if self.run else [])])

    def _track_lines(self) -> list[str]:
        track = self.track or ()
        lines = []
        for before, step in zip((None, *track), track, strict=False):
            was_deg = before.angle_deg if before else None
            if step.angle_deg is None:
                if before is None or was_deg is not None:
                    lines.append(f"{step.time_s:8.2f} s  blocked")
            elif was_deg is None or (
                step.state == "acquired" and abs(step.angle_deg - was_deg) > _NEW_PATH_DEG
            ):
                lines.append(f"{step.time_s:8.2f} s  acquired at {step.angle_deg:+.1f}°")
        each = fmean(step.pilots for step in track)
        return [*lines, f"Tracked for {len(track)} steps, with {each:.1f} pilots a step."]


def _aim_json(aim: Aim) -> Record:
    weights, up = aim.weights, aim.elevation_interval_deg
    return {
        "beam": aim.beam,
        "angle_deg": round(aim.angle_deg, 2),
        "interval_deg": [round(end, 2) for end in aim.interval_deg],
        "elevation_deg": aim.elevation_deg and round(aim.elevation_deg, 2),
        "elevation_interval_deg": up and [round(end, 2) for end in up],
        "weights": None
        if weights is None
        else [[round(w.real, 5), round(w.imag, 5)] for w in weights.tolist()],
    }


def _aim_text(aim: Aim) -> str:
    text = "" if aim.beam is None else f"index {aim.beam}, "
    text += "path at {:+.1f}° ({:+.1f}° to {:+.1f}°)".format(aim.angle_deg, *aim.interval_deg)
    if aim.elevation_interval_deg:
        low, high = aim.elevation_interval_deg
        text += f", elevation {aim.elevation_deg:+.1f}° ({low:+.1f}° to {high:+.1f}°)"
    return text
