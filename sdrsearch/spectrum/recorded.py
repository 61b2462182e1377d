"""The answer for a whole recording, which may hold several tunings."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from sdrsearch.spectrum import channels
from sdrsearch.spectrum.grouping import Group, strongest_first
from sdrsearch.spectrum.layout import Mask, Stretch
from sdrsearch.spectrum.search import Answer, Goal
from sdrsearch.spectrum.snapshot import Snapshot


def snapshots(stretches: Iterable[Stretch]) -> list[Snapshot]:
    by_tuning: dict[float, list[Stretch]] = {}
    for stretch in stretches:
        by_tuning.setdefault(stretch.dc_slot, []).append(stretch)
    return [Snapshot(group) for group in by_tuning.values()]


def _shared_slots(snapshot: Snapshot, band_slots: int) -> tuple[slice, slice]:
    """The slots in both, as (the band's, the snapshot's)."""
    first = max(snapshot.first_slot, 0)
    stop = max(min(snapshot.first_slot + len(snapshot.snr), band_slots), first)
    return slice(first, stop), slice(first - snapshot.first_slot, stop - snapshot.first_slot)


def _searched(snapshot: Snapshot, goal: Goal) -> Mask:
    in_band, own = _shared_slots(snapshot, len(goal.searched))
    searched = np.zeros(len(snapshot.snr), bool)
    searched[own] = goal.searched[in_band]
    return searched


def find_emitters(tunings: list[Snapshot], goal: Goal, min_snr: float, whole: bool) -> Answer:
    """`whole` says that all of the file was read. Without that, nothing is final."""
    groups: list[Group] = []
    guesses: list[Group] = []
    for snapshot in tunings:
        searched = _searched(snapshot, goal)
        found = snapshot.emitters(min_snr, goal.error / len(tunings), searched)
        groups += [group.shifted(snapshot.first_slot // 2) for group in found]
        for group in snapshot.dropped:
            searched[max(2 * group.first - 1, 0) : 2 * group.stop] = False
        if searched.any() and (not whole or snapshot.could_hide(min_snr, goal.error, searched)):
            guesses.append(snapshot.best_guess(min_snr, searched).shifted(snapshot.first_slot // 2))
    watched_s = min((snapshot.dwell_s for snapshot in tunings), default=0.0)
    groups = strongest_first(_without_repeats(groups))[: goal.count]
    if groups:
        status = "found" if whole or goal.count else "undecided"
        return Answer(status, groups, watched_s, _plateau_notes(tunings))
    if whole and tunings and not guesses and watched_s >= goal.listen_s:
        return Answer("none", [], watched_s)
    note = (
        "The recording is too short, or its floor too rough, to rule out an emitter at --min-snr."
    )
    return Answer("undecided", strongest_first(guesses)[:1], watched_s, (note,) * whole)


def _plateau_notes(tunings: list[Snapshot]) -> tuple[str, ...]:
    note = (
        "The plateau on DC is either a signal or an empty passband. "
        "A recording at another centre would tell which."
    )
    return (note,) * any(snapshot.lone_plateau for snapshot in tunings)


def _without_repeats(groups: list[Group]) -> list[Group]:
    """One entry for what two tunings both heard. That also shows it to be on the air."""
    merged: list[Group] = []
    for group in sorted(groups, key=lambda group: group.first):
        if merged and group.first < merged[-1].stop:
            earlier = merged.pop()
            stronger = max(earlier, group, key=lambda group: group.snr)
            stop = max(earlier.stop, group.stop)
            group = replace(stronger, first=earlier.first, stop=stop, ambiguous=False)
        merged.append(group)
    return merged


def find_channels(
    tunings: list[Snapshot], goal: Goal, min_snr: float, whole: bool, channel_bins: int
) -> Answer:
    log_miss = np.zeros(len(goal.searched))
    heard = np.zeros(len(goal.searched), bool)
    for snapshot in tunings:
        if snapshot.lone_plateau:
            continue
        in_band, own = _shared_slots(snapshot, len(log_miss))
        log_miss[in_band] += (snapshot.log_miss(min_snr) * snapshot.heard)[own]
        heard[in_band] |= snapshot.heard[own]
    worst = channels.worst_in_channels(
        np.where(heard & goal.searched, log_miss, 1e30), channel_bins
    )
    watched_s = min((snapshot.dwell_s for snapshot in tunings), default=0.0)
    free = worst <= -channels.free_nats(len(worst), goal.error)
    chosen = channels.pick_channels(worst, free, channel_bins, goal.count)
    if not whole or watched_s < goal.listen_s:
        return Answer("undecided", chosen, watched_s)
    if not chosen and (notes := _plateau_notes(tunings)):
        return Answer("undecided", [], watched_s, notes)
    all_taken = worst.min() >= channels.taken_nats(channel_bins, goal.error)
    return Answer("found" if chosen else "none" if all_taken else "undecided", chosen, watched_s)
